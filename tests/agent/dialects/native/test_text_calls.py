import json
import random

import pytest

from deskmate.agent.dialects.native.text_calls import find_text_calls
from deskmate.agent.prompting.reply_parser import ReplyParser
from deskmate.agent.tools.files import FILE_TOOLS
from deskmate.agent.tools.run_code import run_code
from deskmate.llm.errors import MalformedToolCallError
from tests.support.fake_ollama import make_text_reply

TOOLS = {tool.name: tool for tool in (*FILE_TOOLS, run_code)}
DEEPSEEK = str.maketrans("|~", "\uff5c\u2581")
CALL = '{"name":"read_file","arguments":{"path":"a.txt"}}'
XML = "<function=read_file><parameter=path>a.txt</parameter></function>"
OTHER_CALL = CALL.replace("a.txt", "b.txt")
INTENDED_CALLS = [
    CALL,
    f"I need the file.\n```json\n{CALL}\n```",
    f"Here is the call:\n\n```\n[{CALL}]\n```\n",
    f"Let me look. {CALL}",
    f"Let me read .env.example first.\n{CALL}",
    f"I'll read it:\n```json\n{CALL}\n```\nThen I can tell you more.",
    json.dumps(json.loads(CALL), indent=2),
    XML,
    f"<tool_call>\n{XML}\n</tool_call>",
    "<tool_call>\n<function=read_file>\n<parameter=path>\na.txt\n</parameter>\n</function>\n</tool_call>",
    f"<tool_call>{CALL}</tool_call>",
    f"<tool_call>[{CALL}]",
    f"<tool_call>{CALL}</tool_call>\nOne moment.",
    f"[TOOL_CALLS][{CALL}]",
    '[TOOL_CALLS]read_file[ARGS]{"path": "a.txt"}',
    '<|python_tag|>{"name": "read_file", "parameters": {"path": "a.txt"}}',
    '<function=read_file>{"path": "a.txt"}</function>',
    '<function_calls><invoke name="read_file"><parameter name="path">a.txt</parameter></invoke>',
    "<read_file>\n<path>a.txt</path>\n</read_file>",
    '{"type": "function", "function": {"name": "read_file", "arguments": "{\\"path\\": \\"a.txt\\"}"}}',
    f"<think>maybe {OTHER_CALL}</think>\n{CALL}",
    f"[THINK]I'll send {OTHER_CALL}[/THINK]{CALL}",
    f"{OTHER_CALL}</think>{CALL}",
    # Each family's own form.
    "<tool_call>read_file\n<arg_key>path</arg_key>\n<arg_value>a.txt</arg_value>\n</tool_call>",
    '<|channel>thought\nHm.<channel|><|tool_call>call:read_file{path:<|"|>a.txt<|"|>}<tool_call|>',
    'call:read_file{path:"a.txt"}',
    '```tool_code\nprint(read_file(path="a.txt"))\n```',
    '[read_file(path="a.txt")]',
    "Reading.\nread_file(path='a.txt')",
    'read_file[ARGS]{"path": "a.txt"}',
    "<|tool~calls~begin|><|tool~call~begin|>function<|tool~sep|>read_file\n"
    '```json\n{"path": "a.txt"}\n```<|tool~call~end|><|tool~calls~end|>'.translate(DEEPSEEK),
    '<|tool~call~begin|>read_file<|tool~sep|>{"path": "a.txt"}<|tool~call~end|>'.translate(DEEPSEEK),
    "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=read_file "
    '<|constrain|>json<|message|>{"path": "a.txt"}<|call|>',
    f"<|tool_call|>[{CALL}]",
    f"<response>\n{CALL}\n</response>",
    f"```xml\n<tools>\n{CALL}\n</tools>\n```",
    # Malformed syntax.
    CALL.replace('"', "'"),
    CALL + "}",
    CALL + "<|eom_id|>",
    CALL.replace('"name"', '"tool_name"'),
    '{"tool": "read_file", "path": "a.txt"}',
    f"<tool_call>{CALL}</tool_call>\n<tool_response>Made up.</tool_response>\n"
    f"<tool_call>{OTHER_CALL}</tool_call>",
    # With text around the call.
    f"Let me see what could be wrong.\n{XML}",
    f"Let me fix the syntax error in the example:\n\n{XML}\n</tool_call>",
    f"Let me show you the file:\n{XML}",
    f"The bug could be in a.txt.\n{XML}",
    f"I don't know the file yet, so I'll read it:\n```json\n{CALL}\n```",
    f"Ich lese die Datei.\n<tool_call>{CALL}</tool_call>\nEinen Moment.",
    f"{CALL}\nI will wait for the result.",
]
QUOTED_CALLS = [
    '{"name":"widget","size":3}',
    '{"name":"widget","arguments":{"size":3}}',
    f"A call looks like this:\n```json\n{CALL}\n```",
    f"For example, {CALL}",
    f"The format is JSON.\n```json\n{CALL}\n```\nThe app then reads the file and returns its text.",
    f"Models send `{CALL}`",
    f"Calls are wrapped, as in <tool_call>{CALL}</tool_call>, and then parsed.",
    f"The log says:\n> {CALL}",
    f"```python\ncall = {CALL}\n```",
    "The tag <tool_call> opens a call.",
    '{"name": "read_file", "description": "Reads.", "parameters": {"type": "object"}}',
    f"I won't do that: {CALL}",
    "Use a[0] < b and {x}.",
    f"Let me show the JSON:\n```json\n{CALL}\n```\nThe app then reads the file.",
    f"Here are two examples:\n```json\n{CALL}\n```\n\n```json\n{OTHER_CALL}\n```",
    f"Here is an example. It reads a file.\n```json\n{CALL}\n```",
    f"Here is an example.\n{XML}",
    f"Example:\n\n**Request**\n\n```json\n{CALL}\n```",
    f"Zum Beispiel:\n```json\n{CALL}\n```",
    f"例如:\n{CALL}",
    f"Shall I send this?\n```json\n{CALL}\n```",
    f"If you confirm, I'll call:\n{CALL}\nIs that right?",
    f"Done. I used this call:\n{CALL}",
    f"{CALL}\nLet me know if that helps.",
    f"Sure.\n<think>\nI'll send {CALL}\n</think>\nThere is no need.",
    'Your config:\n```json\n{"name": "python"}\n```',
    'Your task:\n```json\n{"name": "run", "command": "npm start"}\n```',
    'Your schema:\n```json\n{"name": "search", "parameters": {"type": "object"}}\n```',
    "Your file:\n```xml\n<tools>\n<tool>x</tool></tools>\n```",
    'Use your helper:\n```python\nread_file(path="a.txt")\n```',
    "read_file(path) reads a file.",
    "A call starts with <tool_call>",
    "The shape is simple.\n```\n<tool_call>{...}</tool_call>\n```\nThe braces hold JSON.",
]


def parse_stream(text, sizes):
    reply, shown, position = ReplyParser(TOOLS), "", 0
    while position < len(text):
        size = sizes()
        shown += reply.feed(text[position : position + size])[1]
        position += size
    reply.finish()
    return reply, shown


def recover_calls(text):
    text_calls = find_text_calls(text, TOOLS)
    return (text_calls.prose, text_calls.get_calls()) if text_calls else (text, ())


@pytest.mark.parametrize("text", INTENDED_CALLS)
def test_a_call_in_text_is_found_and_never_shown_however_it_is_split(text):
    rng = random.Random(text)
    for sizes in (lambda: 1, lambda: 3, lambda: 999, *[lambda: rng.randint(1, 12)] * 10):
        reply, shown = parse_stream(text, sizes)
        words, calls = recover_calls(reply.text)
        assert [(call.name, call.arguments) for call in calls] == [("read_file", {"path": "a.txt"})]
        assert not any(sign in words + shown for sign in ("read_file", "{", "<", "```"))


@pytest.mark.parametrize("text", QUOTED_CALLS)
def test_quoted_call_never_runs_without_confirmation(text):
    reply, shown = parse_stream(text, lambda: 3)
    text_calls = find_text_calls(reply.text, TOOLS)
    assert text_calls is None or text_calls.is_ambiguous
    assert reply.text == text and text.startswith(shown)


@pytest.mark.parametrize("text", [CALL, XML, f"<tool_call>{CALL}</tool_call>\n", f"{CALL}\n{OTHER_CALL}"])
def test_reply_that_is_only_calls_needs_no_confirmation(text):
    assert not find_text_calls(text, TOOLS).is_ambiguous


def test_any_text_beside_a_call_requires_confirmation():
    rng = random.Random(1)
    words = ["I will", "not", "run", "Let me", "nicht", "ne pas", "実行しません", "example", ":", "."]
    for _ in range(300):
        sentence = " ".join(rng.choices(words, k=rng.randint(1, 6)))
        call = rng.choice([CALL, XML, f"```json\n{CALL}\n```", f"<tool_call>{CALL}</tool_call>"])
        text = "\n".join(rng.sample([sentence, call], 2))
        assert find_text_calls(text, TOOLS).is_ambiguous, text


DELETE = '{"name": "delete_file", "arguments": {"path": "a.txt"}}'


@pytest.mark.parametrize(
    "introduction", ["I am not going to run this:", "Je ne lance pas ceci :", "Let me:", ""]
)
@pytest.mark.parametrize(
    "answer", [make_text_reply('"show"'), make_text_reply("maybe"), make_text_reply('"ru').with_length_stop()]
)
async def test_unconfirmed_call_stays_text(conversation, fake_ollama, project_root, introduction, answer):
    (project_root / "a.txt").write_text("keep\n")
    reply = f"{introduction}\n```json\n{DELETE}\n```".strip()
    fake_ollama.queue_replies(make_text_reply(reply), answer)
    assert (await conversation.send("Go")).text == reply
    assert not conversation.workspace.revision


async def test_confirmed_call_runs_and_the_question_extends_the_prompt(
    conversation, fake_ollama, project_root
):
    (project_root / "a.txt").write_text("delete\n")
    fake_ollama.queue_replies(
        make_text_reply(f"Deleting it.\n```json\n{DELETE}\n```"),
        make_text_reply('"run"'),
        make_text_reply("Done."),
    )
    await conversation.send("Go")
    first, question, last = fake_ollama.requests
    assert conversation.workspace.revision.states == {"a.txt": None}
    assert question["messages"][:-2] == first["messages"] and question["tools"] == first["tools"]
    assert question["format"] == {"enum": ["run", "show"]}
    assert last["messages"][-2]["tool_calls"][0]["function"]["name"] == "delete_file"


def test_several_calls_keep_their_order():
    for text in (
        f"{CALL}\n{OTHER_CALL}",
        f"{CALL}; {OTHER_CALL}",
        f"<tool_call>{CALL}</tool_call>\n<tool_call>{OTHER_CALL}</tool_call>",
        f"Step 1:\n```json\n{CALL}\n```\nStep 2:\n```json\n{OTHER_CALL}\n```",
        '[read_file(path="a.txt"), read_file(path="b.txt")]',
    ):
        assert [call.arguments["path"] for call in recover_calls(text)[1]] == ["a.txt", "b.txt"]


def test_a_call_inside_a_files_content_is_content():
    content = f"<think>\n{XML}\n```json\n{CALL}\n```\n</think>\n"
    text = json.dumps({"name": "write_file", "arguments": {"path": "a.md", "content": content}})
    (call,) = recover_calls(parse_stream(text, lambda: 5)[0].text)[1]
    assert call.arguments["content"] == content


@pytest.mark.parametrize(
    "form",
    [
        "I'll write it.\n<function=write_file>\n<parameter=content>\n%s\n</parameter>\n</function>",
        "<tool_call>write_file<arg_key>content</arg_key><arg_value>%s</arg_value></tool_call>",
        '<|tool_call>call:write_file{content:<|"|>%s<|"|>}<tool_call|>',
        '[write_file(content="""%s""")]',
    ],
)
def test_markup_in_a_files_content_does_not_end_the_call(form):
    content = '<function>\n<parameter>a: "b" }) \'</parameter>\n<b/></function>\n</think>\nend'
    (call,) = recover_calls(parse_stream(form % content, lambda: 5)[0].text)[1]
    assert call.arguments == {"content": content}


def test_visible_text_is_streamed_incrementally():
    for text in ("Hello", "You can read it", "One.\nreading is next"):
        assert parse_stream(text, lambda: 2)[1] == text


@pytest.mark.parametrize(
    "text",
    [
        CALL[:-3],
        f"<tool_call>{CALL[:-9]}</tool_call>",
        XML[:-12],
        XML.replace("</parameter>", ""),
        "<tool_call>",
        "<tool_call>read_file<arg_key>path",
        '<|tool_call>call:read_file{path:<|"|>a',
        'read_file[ARGS]{"path": ',
    ],
)
def test_a_malformed_call_is_not_an_answer(text):
    with pytest.raises(MalformedToolCallError):
        recover_calls(text)


@pytest.mark.parametrize(
    ("text", "thinking", "answer"),
    [
        ("<think>plan</think>Done.", "plan", "Done."),
        ("\n<think>a\nb</think>\n\nDone.", "a\nb", "Done."),
        ("plan\n</think>\n\nDone.", "plan\n", "Done."),
        ("A plan.</think>Done.", "A plan.", "Done."),
        ("[THINK]plan[/THINK]Done.", "plan", "Done."),
        ("<|channel>thought\nplan<channel|>Done.", "\nplan", "Done."),
        ("<think>plan</think><response>Done.</response>", "plan", "Done."),
        ("<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b", "a", "b"),
        ('text.split("</think>")', "", 'text.split("</think>")'),
        (f"<think>{CALL}", CALL, ""),
        ("Use the <think> tag.", "", "Use the <think> tag."),
        ("```\n</think>\n```", "", "```\n</think>\n```"),
    ],
)
def test_thinking_is_kept_out_of_the_answer(text, thinking, answer):
    for size in (1, 2, 7, 99):
        reply, _ = parse_stream(text, lambda size=size: size)
        assert (reply.thinking, reply.text.strip()) == (thinking, answer)
