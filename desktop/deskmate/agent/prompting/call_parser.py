"""Parse the syntaxes in which models write tool calls as text. `text_calls` excludes quotations."""

import ast
import json
import os
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from deskmate.llm.deltas import ToolCall

_WRAPPERS = r"(?:tool_calls?|function_calls?|tool_use)"
_PLAIN_WRAPPERS = r"(?:tools|response|json|xml)"  # Qwen Coder puts calls in these, but so does any XML
_DEEPSEEK = "<\uff5ctool\u2581{}\uff5c>".format
_OPENER = "|".join(
    [
        rf"<{_WRAPPERS}>|<\|tool_call\|?>|<\|python_tag\|>|\[TOOL_CALLS\]",
        _DEEPSEEK("calls?\u2581begin"),
        r"(?:<\|start\|>assistant)?<\|channel\|>\w+ to=",  # gpt-oss
    ]
)
_CLOSER = "|".join(
    [
        rf"</(?:{_WRAPPERS}|{_PLAIN_WRAPPERS})>|<tool_call\|>|<\|(?:eo[mt]_id|call)\|>",
        _DEEPSEEK("calls?\u2581end"),
    ]
)
_FENCE = r"```[\w-]*[ \t]*\n?"
_NAME_KEYS = ("name", "tool", "function", "tool_name", "function_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_FIRST_KEYS = "|".join([*_NAME_KEYS, "type", "arguments", "parameters", "id", "tool_calls"])
_JSON_START = rf"""(?:\[\s*)?\{{\s*["'](?:{_FIRST_KEYS})["']\s*:"""
_XML_START = r"<function=|<invoke name=|<[a-z]+(?:_[a-z]+)+>\s*<"
NAME_PREFIXES = ("", "[", "call:", "print(")  # allowed before a tool name at the start of a line

_PREFIX = re.compile(rf"(?P<fence>{_FENCE})?\s*(?:<{_PLAIN_WRAPPERS}>\s*)?(?P<tags>(?:(?:{_OPENER})\s*)*)")
# A model that is not stopped after its call goes on to invent the result.
_SUFFIX = re.compile(
    rf"\}}?(?:\s*(?:{_CLOSER}))*(?:\s*(?:<\|?tool_response>|\[TOOL_RESULTS\]).*)?", re.DOTALL
)
_CLOSING_FENCE = re.compile(r"\s*```")
_SEPARATOR = re.compile(r"[\s,;]*")
_PARAMETER = r"<parameter(?:=| name=)"
_XML_CALL = re.compile(
    r"""<(?P<tag>function|invoke)(?:=| name=")(?P<name>[\w.-]+)"?>\s*"""
    rf"(?P<body>\{{.*?\}}|{_PARAMETER}(?:(?!\n<function=).)*?</parameter>|)\s*</(?P=tag)>",
    re.DOTALL,
)
_ELEMENT_CALL = re.compile(rf"<(?!{_WRAPPERS}>)(?P<name>[a-z]+(?:_[a-z]+)+)>(?P<body>.*?)</\1>", re.DOTALL)
_GLM_CALL = re.compile(r"(?P<name>[\w.-]+)\s*(?P<body><arg_key>.*?</arg_value>|)\s*(?=</tool_call>)", re.S)
_XML_ARGUMENT = re.compile(
    rf"""{_PARAMETER}"?(\w+)"?>(.*?)</parameter>\s*(?={_PARAMETER}|\Z)"""
    r"|<arg_key>(\w+)</arg_key>\s*<arg_value>(.*?)</arg_value>|<(\w+)>(.*?)</\5>",
    re.DOTALL,
)
_NAMED_CALL = re.compile(
    rf"(?:call:|function{_DEEPSEEK('sep')})?([\w.-]+)\s*"
    rf"(?:\[ARGS\]|{_DEEPSEEK('sep')}|(?:<\|constrain\|>)?(?:json)?<\|message\|>|(```json))?\s*(?=\{{)"
)
_PYTHON_START = re.compile(r"\[?\s*(?:(?P<call>[\w.]+\()|\{\s*')")
_STRING = r"""\"\"\"(?:\\.|[^\\])*?\"\"\"|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_GEMMA_STRING = r'<\|"\|>(?P<gemma>.*?)<\|"\|>'
_BRACKET = re.compile(rf"{_GEMMA_STRING}|{_STRING}|(?P<opens>[(\[{{])|(?P<closes>[)\]}}])", re.DOTALL)
_GEMMA_PART = re.compile(rf"{_GEMMA_STRING}|{_STRING}|(?P<key>\w+)(?=:)", re.DOTALL)
_MAX_PARSE_FAILURES = 50  # each may scan to the end of the text, so a limit keeps the total time linear
_DECODER = json.JSONDecoder(strict=False)  # models put real line breaks into strings


@dataclass(frozen=True)
class CallMatch:
    start: int
    end: int
    source: str  # without its fence
    calls: list[ToolCall]  # empty if parsing failed
    tagged: bool  # in markup that is used only for calls
    fenced: bool


def compile_call_start(tools: Collection[str]) -> re.Pattern[str]:
    prefixes, names = ("|".join(map(re.escape, words)) for words in (NAME_PREFIXES, tools))
    named = rf"|^(?:{prefixes})(?:{names})(?:\(|\[ARGS\]| ?\{{)" if tools else ""
    wrapped = rf"(?:{_FENCE}\s*)?(?:<{_PLAIN_WRAPPERS}>\s*)?"
    return re.compile(rf"{wrapped}(?:{_OPENER}|{_JSON_START}|{_XML_START}{named})", re.MULTILINE)


def scan_calls(text: str, tools: Collection[str]) -> Iterator[CallMatch]:
    """Yield each span of `text` with call syntax, including unknown tool names and malformed calls."""
    position, starts, failure_count = 0, compile_call_start(tools), 0
    while failure_count < _MAX_PARSE_FAILURES and (start := starts.search(text, position)):
        prefix = _PREFIX.match(text, start.start())
        assert prefix is not None
        begin, fence = prefix.end(), prefix["fence"] or ""
        tagged = (
            bool(prefix["tags"]) or "tool_" in fence or text.startswith(("<function=", "<invoke "), begin)
        )
        calls, end = _read_calls(text, begin, starts, tools)
        position = max(end, start.end())
        failure_count += end == begin
        if fence and not tagged and (python := _PYTHON_START.match(text, begin)) and python["call"]:
            continue  # the project may have a read_file of its own
        if calls:
            position = _skip_pattern(_SUFFIX, text, end)
            position = _skip_pattern(_CLOSING_FENCE, text, position) if fence else position
        elif end == begin and _is_partial_call(text[begin:], tagged, tools):
            closer = re.compile(r"\n```" if fence else _CLOSER).search(text, position)
            end, position = closer.span() if closer else (len(text), len(text))
        else:
            continue
        yield CallMatch(start.start(), position, text[prefix.start("tags") : end], calls, tagged, bool(fence))


def _skip_pattern(pattern: re.Pattern[str], text: str, position: int) -> int:
    return match.end() if (match := pattern.match(text, position)) else position


def _is_partial_call(rest: str, tagged: bool, tools: Collection[str]) -> bool:
    if tagged:
        return bool(re.match(r"[<{[]|\Z|[\w.:-]+\s*[({[<]", rest))
    named = re.match(r'[^{]?\s*\{[^{]*?name"\s*:\s*"([\w.-]+)"\s*,\s*"(arguments|parameters)"', rest)
    named = named or re.match(r"(\w+)\[ARGS\]", rest)
    return bool(named and named[1] in tools)


def _read_calls(
    text: str, position: int, starts: re.Pattern[str], tools: Collection[str]
) -> tuple[list[ToolCall], int]:
    """Return the consecutive calls from `position`, and the end offset of the parsed text."""
    calls: list[ToolCall] = []
    end = position
    while not calls or starts.match(text, position):
        try:
            value, position = _read_value(text, position)
            parsed_calls = _extract_calls(value, tools)
        except ValueError, TypeError, SyntaxError, RecursionError:
            break
        if not parsed_calls:
            return calls, end if calls else position
        calls, end = calls + parsed_calls, position
        position = _skip_pattern(_SEPARATOR, text, position)
    return calls, end


def _read_value(text: str, position: int) -> tuple[Any, int]:
    """Return the value at `position` as JSON data, and its end offset."""
    for form in (_XML_CALL, _ELEMENT_CALL, _GLM_CALL):
        if xml := form.match(text, position):
            return {"name": xml["name"], "arguments": _parse_xml_arguments(xml["body"].strip())}, xml.end()
    if named := _NAMED_CALL.match(text, position):
        source = _read_bracketed(text, named.end())
        end = named.end() + len(source)
        call = {"name": named[1], "arguments": _GEMMA_PART.sub(_convert_gemma_token, source)}
        return call, _skip_pattern(_CLOSING_FENCE, text, end) if named[2] else end
    if _PYTHON_START.match(text, position):
        source = _read_bracketed(text, position)
        with warnings.catch_warnings(action="ignore"):  # about escapes such as \d
            return _evaluate_literal(ast.parse(source, mode="eval").body), position + len(source)
    return _DECODER.raw_decode(text, position)


def _parse_xml_arguments(body: str) -> str | dict[str, str]:
    if body.startswith("{"):
        return body
    pairs = ([part for part in match.groups() if part is not None] for match in _XML_ARGUMENT.finditer(body))
    return {name: value.removeprefix("\n").removesuffix("\n") for name, value in pairs}


def _read_bracketed(text: str, position: int) -> str:
    """Return the text from `position` to the match of its first opening bracket."""
    depth = 0
    for match in _BRACKET.finditer(text, position):
        depth += bool(match["opens"]) - bool(match["closes"])
        if match["closes"] and not depth:
            return text[position : match.end()]
    raise ValueError("A bracket is left open.")


def _convert_gemma_token(part: re.Match[str]) -> str:
    """Gemma's keys are unquoted, and its strings are delimited by special tokens."""
    return json.dumps(part[part.lastgroup]) if part.lastgroup else part[0]


def _evaluate_literal(node: ast.expr) -> Any:
    match node:
        case ast.List(items):
            return [_evaluate_literal(item) for item in items]
        case ast.Call(ast.Name("print"), [ast.Call() as call]):
            return _evaluate_literal(call)
        case ast.Call(name, [], keywords):
            arguments = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
            return {"name": ast.unparse(name), "arguments": json.dumps(arguments)}
    return json.loads(json.dumps(ast.literal_eval(node)))


def _extract_calls(value: Any, tools: Collection[str]) -> list[ToolCall]:
    if isinstance(value, list):
        groups = [_extract_calls(item, tools) for item in value]
        return [call for calls in groups for call in calls] if all(groups) else []
    if not isinstance(value, dict) or "description" in value:  # a tool definition, not a call
        return []
    if isinstance(inner := value.get("tool_calls") or value.get("function"), list | dict):
        return _extract_calls(inner, tools)
    name_key = min((key for key in value if key in _NAME_KEYS), key=lambda key: key == "name", default=None)
    if not isinstance(name := value.get(name_key), str):
        return []
    other_fields = {key: item for key, item in value.items() if key != name_key}
    candidates = [value[key] or {} for key in _ARGUMENT_KEYS if key in value]
    arguments = candidates[0] if candidates else other_fields if name in tools or not other_fields else None
    if isinstance(arguments, str):
        arguments = _DECODER.decode(arguments)
    return [ToolCall(f"call_{os.urandom(4).hex()}", name, arguments)] if isinstance(arguments, dict) else []
