"""A new parameter: its declaration, its path through the callers, and its documentation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from deskmate.agent.pipeline.localize import contains_word
from deskmate.agent.pipeline.plan import Step, choose_intent
from deskmate.agent.pipeline.prompts import fence_code, write_code
from deskmate.agent.pipeline.verify import get_verifier
from deskmate.refactoring.parameters import add_parameter
from deskmate.syntax.source_file import SourceFile, SourceLocation, get_indent

# JSDoc, Javadoc and Sphinx. The group is the part that a new entry shares with the others.
_PARAMETER_ENTRY = re.compile(r"(\s*(?:\*\s*@|:)param\b)")
_LITERAL = r"""True|False|None|-?(?:0|[1-9]\d*)(?:\.\d+)?|'[^'\\\n]*'|"[^"\\\n]*\""""
_CALL = re.compile(r"\w\([^()]*\)")


@dataclass(frozen=True)
class NewParameter:
    name: str
    default: str
    functions: Sequence[SourceLocation]  # those that get it

    def add_to(self, location: SourceLocation) -> SourceFile | None:
        """Declare the parameter and pass it on to the other functions. None if `location` does not get it."""
        if all(each.title != location.title for each in self.functions):
            return None
        callees = [
            f"self.{each.name}" if each.symbol.parent else each.name
            for each in self.functions
            if each.title != location.title and each.symbol.parent in (None, location.symbol.parent)
        ]
        path, text = location.source.path, location.source.text
        return SourceFile(
            path, add_parameter(path, text, location.rows.start, self.name, self.default, callees)
        )

    def is_used_in(self, location: SourceLocation) -> bool:
        code = "\n".join(location.source.lines[row] for row in location.source.get_code_rows(location.rows))
        return len(re.findall(rf"\b{self.name}\b", code)) > 1


async def find_new_parameter(step: Step, targets: Sequence[SourceLocation]) -> NewParameter | None:
    """A new `name=literal` in the request, outside a call, if the model takes it for a parameter."""
    assignments = re.findall(rf"\b(\w+) ?= ?({_LITERAL})(?!\w)", _CALL.sub("", step.request))
    name, default = next((each for each in assignments if each[0] in step.localization.new_names), ("", ""))
    functions = []
    for each in targets if name else ():
        intents = [f"give {each.name} a parameter {name}", f"only pass {name} in a call inside {each.name}"]
        is_supported = each.is_function and each.source.language == "python"
        if is_supported and await choose_intent(step, intents) == intents[0]:
            functions.append(each)
    return NewParameter(name, default, functions) if functions else None


async def guard_statement(step: Step, parameter: NewParameter, function: SourceLocation) -> SourceFile | None:
    """A flag often turns off one statement. Return the first such variant that passes the example."""
    if not step.example or parameter.default not in ("True", "False"):
        return None
    source, condition = function.source, "not " * (parameter.default == "False") + parameter.name
    statements = (node for node in source.nodes if node.type in ("expression_statement", "if_statement"))
    spans = (range(node.start_point.row, node.end_point.row + 1) for node in statements)
    for rows in [each for each in spans if each.start in function.rows[1:] and source.get_code_rows(each)]:
        indent = get_indent(source.lines[rows.start])
        body = source.reindent_rows(rows, indent + ("\t" if "\t" in indent else "    "))
        variant = source.splice(rows.start, rows.stop, [f"{indent}if {condition}:", *body])
        report = await get_verifier(step.turn).run_example({variant.path: variant.text}, *step.example)
        if report and report.exit_code == 0:
            return variant
    return None


async def document_parameters(step: Step, location: SourceLocation) -> SourceFile:
    """Add an entry, after the last one, for the first new name that the function uses."""
    source, start = location.source, location.comment_start
    rows = [row for row in range(start, location.rows.stop) if row in source.comment_rows]
    entries = [(row, match[1]) for row in rows if (match := _PARAMETER_ENTRY.match(source.lines[row]))]
    comment = "\n".join(source.lines[row] for row in rows)
    names = [
        name
        for name in step.localization.new_names
        if contains_word(location.text, name) and not contains_word(comment, name)
    ]
    if not (entries and names):
        return source
    row, prefill = entries[-1]
    shown = fence_code("\n".join(source.lines[row].strip() for row, _ in entries[-3:]))
    question = f"{shown}\nRequest: {step.request}\nThe line for {names[0]}?"
    line = await write_code(step.turn, question, "", 50, 0, prefill.strip(), ["\n"])
    if not contains_word(line, names[0]) or re.search(r"""\*/|\"\"\"|'''""", line):
        return source
    indent = source.lines[row].partition(prefill.strip())[0]
    continuation = re.compile(rf"{re.escape(indent)}(?:\*? {{2,}})[^\s@]")
    while row + 1 in rows and continuation.match(source.lines[row + 1]):
        row += 1
    is_closed = re.search(r"""\*/|\"\"\"|'''""", source.lines[row])
    return source if is_closed else source.splice(row + 1, row + 1, [indent + line])
