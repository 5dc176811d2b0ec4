"""Steps that change nothing: answers about the code or the project, and conversation."""

import asyncio
import re

from deskmate.agent.pipeline.localize import find_constants, read_sources
from deskmate.agent.pipeline.plan import Step
from deskmate.agent.pipeline.prompts import fence_code, write_text
from deskmate.agent.pipeline.regions import select_region
from deskmate.agent.prompting.tokens import count_tokens, truncate_end, truncate_middle
from deskmate.agent.transcript.entries import ModelReply, UserMessage
from deskmate.formatting import format_list
from deskmate.search.project_summary import summarize_project
from deskmate.syntax.languages import get_file_role, get_language, is_code

_MAX_CONTEXT_TOKENS = 250
_MAX_ANSWER_TOKENS = 200
_MAX_CHAT_TOKENS = 500
_MANIFESTS = ("package.json", "pyproject.toml", "Cargo.toml", "setup.cfg")


async def answer_question(step: Step) -> str:
    excerpts = await asyncio.to_thread(_collect_excerpts, step)
    if not excerpts:
        return await answer_overview(step)
    await step.turn.call("search_code", query=step.localization.request)
    code = "\n".join(text for key, text in excerpts.items() if is_code(get_language(key.rpartition(":")[0])))
    for hit in await find_constants(step.turn, code):
        excerpts.setdefault(f"{hit.path}:{hit.start}", f"{hit.path}\n{fence_code(hit.text[:200].strip())}")
    text = await _write_answer(step, "\n".join(reversed(excerpts.values())))
    return f"{text}\n\nSee {', '.join(f'`{reference}`' for reference in excerpts)}."


async def answer_overview(step: Step) -> str:
    return await _write_answer(step, await asyncio.to_thread(describe_project, step))


async def _write_answer(step: Step, context: str) -> str:
    """Sentences that name a file or symbol which is neither in the project nor in `context` are removed."""
    question = f"{context}\nRequest: {step.request}\nShort answer?"
    text = await write_text(step.turn, question, "Answer:", ["\n\n\n"], _MAX_ANSWER_TOKENS, show=True)
    known = "\n".join(
        [question, *step.localization.paths, *(each.text for each in step.localization.sources)]
    )

    def is_grounded(sentence: str) -> bool:
        paths = [word for word in re.findall(r"[\w/-]+\.\w+", sentence) if is_code(get_language(word))]
        return all(name in known for name in [*paths, *re.findall(r"`([A-Za-z_]\w*)(?:\(\))?`", sentence)])

    grounded = "".join(filter(is_grounded, re.split(r"(?<=[.!?])(?=\s)", text))).strip()
    return grounded or "I found no answer that agrees with the code."


def _collect_excerpts(step: Step) -> dict[str, str]:
    """The code of the best locations, by "path:line"."""
    ranked, excerpts = step.localization.ranked, dict[str, str]()
    for location in ranked[:3]:
        has_room = count_tokens("".join(excerpts.values())) < _MAX_CONTEXT_TOKENS
        if has_room and location not in ranked[0].iterate_members():
            path, region = location.source.path, select_region(location, step.request, 10 if excerpts else 24)
            excerpts[f"{path}:{location.symbol.start}"] = (
                f"{path}\n{fence_code(truncate_middle(region.text, 400))}"
            )
    return excerpts


def describe_project(step: Step) -> str:
    """Blocking. The project's layout, its own description and its first public definitions."""
    workspace, paths = step.turn.workspace, step.localization.paths
    summary = summarize_project(workspace)
    lines = [f"Project: {step.turn.project.root.name}", f"Files: {summary.layout}"]
    for source in read_sources(workspace, [path for path in paths if path in _MANIFESTS]):
        lines += re.findall(r"(?m)^\s*\"?(description\b.{1,200})", source.text)[:1]
    for source in read_sources(workspace, [path for path in paths if path.lower().startswith("readme")][:1]):
        lines.append(truncate_end(" ".join(line for line in source.lines[:40] if line[:1].isalpha()), 80))
    return "\n".join([*lines, *list_definitions(step)])


def list_definitions(step: Step) -> list[str]:
    """Blocking. One line for each of the first source files, with its first public names."""
    workspace, paths, lines = step.turn.workspace, step.localization.paths, []
    code_paths = [path for path in paths if is_code(get_language(path)) and get_file_role(path) == "source"]
    for source in read_sources(workspace, sorted(code_paths, key=lambda path: path.count("/"))[:5]):
        definitions = (each for each in source.locations if each.is_function or each.symbol.kind == "class")
        if names := [each.qualified_name for each in definitions if each.name[0] != "_"][:6]:
            lines.append(f"{source.path} defines {', '.join(names)}")
    return lines


async def answer_chat(step: Step) -> str:
    turn = step.turn
    said = [entry for entry in turn.history if isinstance(entry, UserMessage | ModelReply) and entry.text]
    messages = [
        {
            "role": "user" if isinstance(entry, UserMessage) else "assistant",
            "content": truncate_middle(entry.request if isinstance(entry, UserMessage) else entry.text, 150),
        }
        for entry in said[-4:]
    ]
    # The open file goes with every message, and a request about it is a question, not chat.
    context = turn.message.context
    if turn.attachments and turn.assistant.knows_project:
        context = truncate_middle(context, _MAX_CONTEXT_TOKENS)
    content = "\n\n".join(filter(None, (context, turn.request, turn.feedback)))
    images = turn.message.images if "vision" in turn.model.info.capabilities else ()
    message = {"role": "user", "content": content} | ({"images": list(images)} if images else {})
    # Without the examples, after which a model answers with a label.
    reply = await turn.client.request_reply(
        [{"role": "system", "content": "You are a coding assistant."}, *messages, message],
        show=True,
        allow_truncation=True,
        max_tokens=_MAX_CHAT_TOKENS,
        think=False,
    )
    paths = format_list([f"`{each.path}`" for each in turn.attachments])
    note = f"\n\nI read only a part of {paths}. Name or select the code that you mean."
    return reply.text.strip() + note * (context != turn.message.context)
