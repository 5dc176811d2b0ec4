"""Extract test cases from a model's script. Its expected values are ignored, since they are often wrong."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from deskmate.agent.pipeline.localize import contains_word
from deskmate.refactoring.scopes import get_text, iterate_nodes, list_children
from deskmate.syntax.source_file import SourceFile

_MAX_CASES = 12
_OBSERVER = re.compile(r"print|console\.log|expect|(?:self\.|t\.)?assert[\w.]*")
_VARIABLE = re.compile(r"(?:const |let |var )?([\w$]+)")


@dataclass(frozen=True)
class Case:
    title: str
    setup: Sequence[str]
    expression: str


def parse_cases(script: SourceFile, name: str) -> list[Case]:
    """One case for each printed or asserted expression that depends on the symbol `name`."""
    cases: dict[tuple[str, ...], Case] = {}
    for case in _visit_block(script.nodes[0], name, [], "") if script.nodes else ():
        if contains_word(" ".join([case.expression, *case.setup]), name):
            cases.setdefault((*case.setup, case.expression), case)
    return list(cases.values())[:_MAX_CASES]


def _visit_block(block: Node, name: str, statements: list[str], title: str) -> Iterator[Case]:
    for node in block.named_children:
        text, defined = get_text(node), get_text(node.child_by_field_name("name"))
        body = next((each for each in iterate_nodes(node) if each.type.endswith("block")), None)
        if node.type == "comment":
            is_trailing = node.prev_sibling and node.prev_sibling.end_point.row == node.start_point.row
            title = title if is_trailing else text.strip("#/ ").removeprefix("Case:")
        elif expression := _find_observed(node, name, statements):
            expression = expression.replace("self.", "")
            yield Case(title, _select_setup(statements, expression), expression)
        elif body and defined != name:
            label = re.match(r"""\w+\((["'`])(.*?)\1""", text)
            shared = statements if defined == "setUp" else [*statements]
            yield from _visit_block(body, name, shared, label[2] if label else title or defined)
        elif not body and "import" not in node.type and "require(" not in text:
            statements.append(text.replace("self.", ""))


def _find_observed(statement: Node, name: str, statements: Sequence[str]) -> str:
    """The expression that `statement` prints or asserts something about, or ""."""
    operator = ""
    if statement.type == "assert_statement":
        operands = list_children(statement)[:1]
        if operands[0].type == "comparison_operator" and get_text(operands[0].children[1]) == "==":
            operands, operator = list_children(operands[0]), "=="
    else:
        calls = (each for each in iterate_nodes(statement) if each.type in ("call", "call_expression"))
        call = next((each for each in calls if _OBSERVER.fullmatch(get_text(each.children[0]))), None)
        if not call or call.start_byte != statement.start_byte:
            return ""
        operands = [operand for each in list_children(call.children[-1]) for operand in _strip_label(each)]
        operator = {"self.assertEqual": "==", "self.assertNotEqual": "!="}.get(get_text(call.children[0]), "")
    texts = [*map(get_text, operands)]
    # If both operands come from the code under test, the comparison itself is what is tested.
    if (
        operator
        and texts[1:]
        and contains_word(" ".join([texts[1], *_select_setup(statements, texts[1])]), name)
    ):
        return f"{texts[0]} {operator} {texts[1]}"
    return next(iter(texts), "")


def _strip_label(argument: Node) -> list[Node]:
    """The expressions in a string literal, or else `argument` itself."""
    if not argument.type.endswith("string"):
        return [argument]
    fields = (each for each in argument.children if each.type in ("interpolation", "template_substitution"))
    return [field.named_children[0] for field in fields if field.named_children]


def _select_setup(statements: Sequence[str], expression: str) -> list[str]:
    """The statements on which `expression` depends: from the last assignment of each variable onward."""
    setup: list[str] = []
    for statement in reversed(statements):
        if variable := _VARIABLE.match(statement):
            is_assigned = any(re.match(rf"(?:\w+ )?{re.escape(variable[1])} =", each) for each in setup)
            if not is_assigned and contains_word(" ".join([expression, *setup]), variable[1]):
                setup.insert(0, statement)
    return setup
