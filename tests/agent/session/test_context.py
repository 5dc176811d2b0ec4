from deskmate import FILE_TOOLS, Assistant, DeskmateError, guide_coding, tool
from tests.support.replies import make_text_reply
from tests.support.turns import get_results


async def run_guide(services, guide, tools=()):
    services.dialect_override = "guided"
    conversation = await services.open_conversation(Assistant("Test.", tools=tools, guide=guide))
    return conversation, await conversation.send("Hello")


async def test_context_has_only_the_documented_members(services):
    async def guide(context):
        names = [name for name in dir(context) if not name.startswith("_")]
        await context.answer(" ".join([*names, *vars(context.conversation)]))

    _, ended = await run_guide(services, guide)
    assert ended.text == (
        "answer ask ask_json call conversation memory pop project propose push rank request state workspace "
        "settings"
    )


async def test_the_error_prefix_is_only_in_the_text_for_the_model(services):
    @tool(read_only=True)
    def fail() -> None:
        raise DeskmateError("No such item.")

    async def guide(context):
        await context.answer((await context.call("fail")).text)

    conversation, ended = await run_guide(services, guide, [fail])
    (result,) = get_results(conversation)
    assert (ended.text, result.error, result.text) == (
        "No such item.",
        "No such item.",
        "Error: No such item.",
    )


async def test_a_custom_guide_can_call_a_built_in_guide(services, fake_ollama):
    async def guide(context):
        await guide_coding(context)

    fake_ollama.queue_replies(make_text_reply('"chat"'), make_text_reply("Hi."))
    _, ended = await run_guide(services, guide, FILE_TOOLS)
    assert (ended.outcome, ended.text) == ("done", "Hi.")
