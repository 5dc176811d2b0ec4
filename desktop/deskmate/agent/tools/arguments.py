"""Repair unambiguous errors in a call's name and arguments. Validation rejects the rest."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from deskmate.agent.tools.definition import Tool
from deskmate.execution.spec import resolve_language
from deskmate.llm.deltas import Json, ToolCall
from deskmate.programs import find_program
from deskmate.syntax.check import find_syntax_error

# The names that models have learnt from other assistants' tools.
_TOOL_ALIASES = {
    "list_files": "ls list listdir listdirectory listfile listfolder printtree",
    "read_file": "read cat openfile viewfile readfiles",
    "search_code": "search grep searchfiles codesearch codebasesearch",
    "edit_file": "edit strreplace replaceinfile searchreplace",
    "write_file": "write createfile writetofile savefile",
    "delete_file": "removefile",
    "move_file": "renamefile",
    "run_code": "run runcommand executecode executecommand runshell exec bash shell python runpython",
}
_ARGUMENT_ALIASES = {
    "path": "file filepath filename dir directory folder source src oldpath targetfile",
    "new_path": "destination dest dst to newname target",
    "old": "oldstring oldstr oldtext oldcontent search find",
    "new": "newstring newstr newtext newcontent replace replacement",
    "content": "contents text filetext",
    "start": "startline linestart",
    "end": "endline lineend",
    "query": "pattern q keyword keywords text",
    "name": "symbol symbolname query",
    "language": "lang",
    "code": "command cmd script source",
    "patches": "patch operations",
}
_UNSET = ("", "null", "None")  # Llama fills in every argument


def find_tool(name: str, tools: Mapping[str, Tool]) -> Tool | None:
    bare = name.partition("<")[0].rpartition(".")[2]  # gpt-oss and GLM leak markup into the name
    resolved = name if name in tools else _resolve_alias(bare, tools, _TOOL_ALIASES)
    return tools.get(resolved or "")


def repair_call(call: ToolCall, tools: Mapping[str, Tool]) -> ToolCall:
    tool = find_tool(call.name, tools)
    if tool is None:
        return call
    properties = tool.parameters.get("properties", {})
    given = _unwrap_arguments(call.arguments, tool, tools)
    arguments: dict[str, Any] = {}
    for key, value in given.items():
        unassigned = {name: schema for name, schema in properties.items() if name not in {*given, *arguments}}
        name = key if key in properties else _resolve_alias(key, unassigned, _ARGUMENT_ALIASES) or key
        expected_type = properties.get(name, {}).get("type")
        is_unset = value is None or (
            value in _UNSET and (expected_type == "integer" or name not in properties)
        )
        if not is_unset or name in tool.parameters.get("required", ()):
            arguments[name] = _coerce_value(value, expected_type)
    if isinstance(arguments.get("content"), dict | list) and str(arguments.get("path")).endswith(".json"):
        arguments["content"] = json.dumps(arguments["content"], indent=2, ensure_ascii=False) + "\n"
    if tool.name == "run_code":
        language_name = arguments.get("language") or (
            "shell" if {"command", "cmd"} & set(given) else call.name
        )
        if language := resolve_language(str(language_name).removeprefix("run_")):
            arguments["language"] = "shell" if _is_command(language, arguments.get("code")) else language
    return replace(call, name=tool.name, arguments=arguments)


def _is_command(language: str, code: object) -> bool:
    """Whether `code` is one line that starts with a program's name and is not valid in `language`."""
    if language == "shell" or not isinstance(code, str) or len(code.strip().splitlines()) != 1:
        return False
    path = "code.py" if language == "python" else "code.js"
    return bool(
        find_syntax_error(path, code.strip().encode(errors="replace")) and find_program(code.split()[0])
    )


def _unwrap_arguments(arguments: Json, tool: Tool, tools: Mapping[str, Tool]) -> Json:
    """Return the innermost object of `arguments` that are wrapped in copies of the call's envelope.

    An envelope has one nested object. Its other values name this tool or a type, so they carry no data.
    """
    properties = tool.parameters.get("properties", {})
    values = {key: _coerce_value(value, "object") for key, value in arguments.items()}
    nested = [key for key, value in values.items() if isinstance(value, dict)]
    if len(nested) != 1 or properties.get(nested[0], {"type": "string"}).get("type") != "string":
        return arguments
    labels = [value for key, value in arguments.items() if key != nested[0]]
    if not all(label in ("function", "object") or find_tool(str(label), tools) is tool for label in labels):
        return arguments
    inner = _unwrap_arguments(values[nested[0]], tool, tools)
    is_data = nested[0] in properties and isinstance(arguments[nested[0]], str)
    has_parameters = any(
        key in properties or _resolve_alias(key, properties, _ARGUMENT_ALIASES) for key in inner
    )
    return inner if not is_data and (has_parameters or not inner) else arguments


def _resolve_alias(alias: str, names: Mapping[str, Any], aliases: Mapping[str, str]) -> str | None:
    normalized = _normalize_name(alias)
    matches = [name for name in names if _normalize_name(name) == normalized]
    return next(
        iter(matches or [name for name in names if normalized in aliases.get(name, "").split()]), None
    )


def _normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _coerce_value(value: Any, expected_type: str | None) -> Any:
    if expected_type in ("array", "object") and isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if expected_type == "array" and isinstance(value, dict):
        return [value]
    return value
