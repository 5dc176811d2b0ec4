import asyncio
import threading

from tests.support.waiting import wait_until


async def test_worker_garbage_is_collected_on_the_ui_thread():
    threads = set()

    class Cycle:
        def __init__(self):
            self.itself = self

        def __del__(self):
            threads.add(threading.current_thread())

    await asyncio.to_thread(lambda: all(Cycle() for _ in range(20_000)))
    await wait_until(lambda: threads)
    assert threads == {threading.main_thread()}
