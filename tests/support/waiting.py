import asyncio


async def wait_until(condition, timeout_seconds=20):
    """Wait without nesting the event loop, which qtbot.waitUntil would do."""
    async with asyncio.timeout(timeout_seconds):
        while not condition():
            await asyncio.sleep(0.01)
