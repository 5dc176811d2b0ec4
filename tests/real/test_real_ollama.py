import json
import math
from pathlib import Path

import pytest

from deskmate.cli import main
from deskmate.directories import RESOURCES
from deskmate.llm.chat import ChatModel, ModelOptions
from deskmate.llm.deltas import TextDelta, Usage
from deskmate.llm.errors import ContextOverflowError, TruncatedResponseError
from deskmate.llm.setup.sources import find_source, install_source

NAME = "smollm2:135m"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture
async def model(ollama):
    return ChatModel(ollama, await ollama.describe_model(NAME), ModelOptions(num_ctx=2048, temperature=0))


async def request_text(model, messages=QUESTION, **options):
    *deltas, usage = [delta async for delta in model.stream(messages, **options)]
    assert isinstance(usage, Usage)
    return "".join(delta.text for delta in deltas if isinstance(delta, TextDelta))


async def test_reply_uses_the_requested_context_size(model, ollama):
    await model.warm_up(QUESTION)
    assert "Paris" in await request_text(model)
    assert {each.name: each.context_length for each in await ollama.list_loaded_models()}[NAME] == 2048


async def test_overflow_and_truncation_raise(model):
    with pytest.raises(ContextOverflowError):
        await request_text(model, [{"role": "user", "content": "one two three " * 1000}])
    with pytest.raises(TruncatedResponseError):
        await request_text(model, max_tokens=2)


async def test_schema_constrains_the_reply(model):
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
    assert json.loads(await request_text(model, format=schema)) == {"city": "Paris"}


async def test_embeddings(ollama):
    name = (await ollama.find_embedding_model()).name
    cat, kitten, tax = await ollama.embed_texts(name, ["a cat", "a kitten", "income tax"])
    assert math.dist(cat, kitten) < math.dist(cat, tax)


@pytest.fixture
async def scratch(ollama):
    yield "deskmate-test"
    await ollama.remove_model("deskmate-test")


async def render_prompt(ollama, name, messages, **fields):
    body = {"model": name, "messages": messages, "stream": False, "_debug_render_only": True, **fields}
    return (await ollama.request_json("POST", "/api/chat", body, None))["_debug_info"]["rendered_template"]


async def test_an_imported_gguf_can_continue_a_reply(ollama, scratch, tmp_path):
    modelfile = (await ollama.request_json("POST", "/api/show", {"model": NAME}))["modelfile"]
    weights = next(line[5:] for line in modelfile.splitlines() if line.startswith("FROM "))
    (tmp_path / f"{scratch}.gguf").symlink_to(Path(weights))
    info = await install_source(
        ollama, await find_source(str(tmp_path / f"{scratch}.gguf")), lambda progress: None
    )
    begun = [*QUESTION, {"role": "assistant", "content": "It is"}]
    assert (await render_prompt(ollama, info.name, begun)).endswith("<|im_start|>assistant\nIt is")


CALL = {"role": "assistant", "tool_calls": [{"function": {"name": "read", "arguments": {"path": "a"}}}]}


@pytest.mark.parametrize(
    ("template", "ending"),
    [
        ("chatml", "<|im_start|>tool\nR<|im_end|>\n<|im_start|>assistant\n"),
        ("llama3", "\n\nR<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"),
        (
            "chatml-tools",
            '<|im_start|>assistant\n<tool_call>\n{"name": "read", "arguments": {"path":"a"}}\n</tool_call>'
            "<|im_end|>\n<|im_start|>user\n<tool_response>\nR\n</tool_response><|im_end|>\n"
            "<|im_start|>assistant\n",
        ),
    ],
)
async def test_the_templates_render(ollama, scratch, template, ending):
    text = (RESOURCES / "templates" / f"{template}.gotmpl").read_text().rstrip("\n")
    body = {"model": scratch, "from": NAME, "template": text, "stream": False}
    await ollama.request_json("POST", "/api/create", body, None)
    assert ("tools" in (await ollama.describe_model(scratch)).capabilities) == ("tools" in template)
    messages = [{"role": "system", "content": "RULES"}, *QUESTION, CALL, {"role": "tool", "content": "R"}]
    prompt = await render_prompt(ollama, scratch, messages)
    assert prompt.startswith("<|")
    assert prompt.count("RULES") == 1
    assert prompt.endswith(ending)


def test_a_turn_without_a_window(ollama, project_root, capsys):
    (project_root / "notes.txt").write_text("Buy milk.\n")
    command = ["run", "--project", str(project_root), "--host", ollama.url, "--model", NAME, "Say hello."]
    # A model this small may fail its task, but never the protocol.
    code = main(command)
    said = capsys.readouterr()
    assert said.out.strip() if code == 0 else "Ollama" not in said.err
    assert (project_root / "notes.txt").read_text() == "Buy milk.\n"
