"""Repair candidates that need no model: single mutations of a Python or JavaScript syntax tree."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import combinations, pairwise

from tree_sitter import Node

from deskmate.agent.pipeline.repair.syntax import select_valid
from deskmate.refactoring.scopes import (
    ParsedFile,
    get_operator,
    get_role,
    get_text,
    is_binding,
    iterate_nodes,
    list_children,
)
from deskmate.refactoring.text_edits import TextEdit, apply_text_edits

# A weight is the relative probability that the mutation is the correct fix. The families that often pass
# weak tests by accident, such as removing a statement, have low weights.
type _Mutation = tuple[float, Node, str]  # the weight, the replaced node and its new text

_OPERATOR_GROUPS = (
    (1.0, "< <=, > >=, + -, += -=, ++ --, and or, && ||, == !=, === !==, in not_in, is is_not, << >>"),
    (0.8, "< >, <= >=, * /, / //, // %, / %, & |, = +="),
    (0.4, "< >=, > <=, + *, * //, * **, - /, & | ^, += *=, *= /= //= %=, &= |= ^=, == ===, != !==, || ??"),
    (0.2, "< <= > >= == !=, < <= > >= === !==, + - * / %, is ==, is_not !=, of in"),
)
_COUNTERPARTS = (
    "True False, true false, break continue, min max, any all, every some, floor ceil round trunc, int round,"
    " int float, sum len, list set sorted, upper lower swapcase, isupper islower, isalpha isdigit isalnum,"
    " toUpperCase toLowerCase, startswith endswith, startsWith endsWith, strip lstrip rstrip, split rsplit,"
    " trim trimStart trimEnd, find rfind, index rindex, indexOf lastIndexOf, partition rpartition,"
    " ljust rjust, padStart padEnd, removeprefix removesuffix, append extend, append appendleft, pop popleft,"
    " push unshift, pop shift, slice splice, keys values items, keys values entries, replace replaceAll,"
    " match search fullmatch, bisect_left bisect_right, copy deepcopy, parseInt parseFloat, sort reverse,"
    " sorted reversed, union intersection difference, sin cos"
)
_CONVERSIONS = {
    "python": "sorted({}) {}[::-1] abs({}) round({}) int({}) str({}) list({}) {}.strip() {}.lower()",
    "javascript": "{}.reverse() Math.abs({}) Math.round({}) Number({}) String({}) {}.trim() {}.toLowerCase()",
}
_NON_COMMUTATIVE = {"+", "-", "/", "//", "%", "**", "<<", ">>", "in", "not in"}  # `b < a` is just `a > b`
_IDENTITIES = {"*": "1", "/": "1", "**": "1", "+": "0", "-": "0"}
_CALLS = ("call", "call_expression")
_NUMBERS = ("integer", "float", "number")
_LOGICAL = {"and": "or", "or": "and", "&&": "||", "||": "&&"}
_SKIPPED = ("comment", "type", "type_annotation", "import_statement", "import_from_statement", "decorator")
_MEMBER_ROLES = ("attribute.attribute", "member_expression.property")
_MAX_ALTERNATIVES = 8
_FAMILIARITY_FACTOR = 1.6


def generate_mutations(path: str, text: str, lines: Sequence[int], hints: str = "") -> Iterator[str]:
    """Yield variants of `text` that parse and have one mutation in the 1-based `lines`, most probable first.

    `lines` has the most suspicious line first. `hints` is the failure message, a source of constants.
    """
    file = ParsedFile(path, text)
    if file.language not in ("python", "javascript"):
        return
    ranks = {line - 1: rank for rank, line in enumerate(dict.fromkeys(lines))}
    mutator = _Mutator(file, hints)
    weighted_edits = [
        (
            weight * mutator.rate_familiarity(target, replacement) / (4 + ranks[row]) ** 0.5,
            mutator.make_edit(target, replacement),
        )
        for node in mutator.nodes
        if (row := node.start_point.row) in ranks
        for weight, target, replacement in mutator.mutate_node(node)
        if not _is_degenerate(target, replacement)
    ]
    weighted_edits.sort(key=lambda pair: -pair[0])
    yield from select_valid(path, text, (apply_text_edits(text, [edit]) for _, edit in weighted_edits))


class _Mutator:
    def __init__(self, file: ParsedFile, hints: str) -> None:
        self._file, self._hints = file, hints
        self._is_python = file.language == "python"
        self.nodes = [*iterate_nodes(file.root, lambda node: node.type in _SKIPPED or _is_docstring(node))]

    def make_edit(self, node: Node, replacement: str) -> TextEdit:
        """A removed statement takes its indentation and line break along."""
        start = node.start_byte
        if not replacement and node.type.endswith("_statement"):
            data = self._file.data
            if data[node.end_byte : node.end_byte + 1] == b"\n":
                start = len(data[:start].rstrip(b" \t").removesuffix(b"\n"))
        return TextEdit(start, node.end_byte, replacement)

    def rate_familiarity(self, node: Node, replacement: str) -> float:
        """Code is repetitive, so a token is more probable where the file has it in the same context."""
        if (index := self._token_indices.get(node)) is None:
            return 1
        tokens = [get_text(token) for token in self._tokens[max(index - 2, 0) : index + 3]]
        tokens[min(index, 2)] = replacement
        return float(_FAMILIARITY_FACTOR ** sum(each in self._trigrams for each in _list_trigrams(tokens)))

    def mutate_node(self, node: Node) -> Iterator[_Mutation]:
        if not node.is_named:
            yield from self._replace_token(node)
            return
        yield from self._replace_constant(node)
        yield from self._replace_name(node)
        yield from self._adjust_number(node)
        yield from self._negate_condition(node)
        yield from _replace_logical_operators(node)
        yield from _swap_children(node)
        yield from _remove_part(node)
        yield from self._copy_statement(node)
        yield from self._wrap_result(node)

    def _wrap_result(self, node: Node) -> Iterator[_Mutation]:
        """Apply a common conversion to a returned value: the inverse of removing a call."""
        if get_role(node).startswith("return_statement") and re.match("ident|call|subscript", node.type):
            templates = _CONVERSIONS["python" if self._is_python else "javascript"].split()
            yield from ((0.04, node, template.format(get_text(node))) for template in templates)

    def _copy_statement(self, node: Node) -> Iterator[_Mutation]:
        """Insert a statement that follows or precedes an identical one elsewhere in the file."""
        if not (node.type.endswith("_statement") and _is_in_block(node) and node.parent):
            return
        text, present = get_text(node), {get_text(sibling) for sibling in node.parent.children}
        separator = (
            "\n" + self._file.data[node.start_byte - node.start_point.column : node.start_byte].decode()
        )
        for twin in self._statements[text] if separator.isspace() else ():
            for neighbour, order in ((twin.next_named_sibling, 1), (twin.prev_named_sibling, -1)):
                copy = get_text(neighbour)
                if neighbour and copy not in present and neighbour in self._statements[copy]:
                    yield 0.5, node, separator.join([text, copy][::order])

    def _replace_token(self, node: Node) -> Iterator[_Mutation]:
        """Replace an operator, a keyword or a well-known name with another of its group."""
        token = get_text(node).replace(" ", "_")
        if get_role(node).startswith("unary"):
            return
        for weight, groups in (*_OPERATOR_GROUPS, (0.9, _COUNTERPARTS)):
            for group in map(str.split, groups.split(",")):
                for other in group if token in group else ():
                    if self._is_python or "//" not in other:  # in JavaScript it starts a comment
                        yield (
                            weight / (len(group) - 1) ** 0.5,
                            node,
                            other.replace("_", "_" if node.is_named else " "),
                        )

    def _replace_constant(self, node: Node) -> Iterator[_Mutation]:
        text = get_text(node)
        if node.type in ("true", "false"):
            yield from self._replace_token(node)
            yield from self._invert_predicate(node)
        elif node.type in _NUMBERS:
            if text.isdecimal():
                yield from _distribute(1.6, node, (str(int(text) + step) for step in (-1, 1)))
            yield from _distribute(0.5, node, ("0", "1", "2"))
            yield 0.2, node, f"-{text}"
            others = [get_text(other) for other in self._list_neighbours(node) if other.type in _NUMBERS]
            yield from _distribute(0.3, node, others)
            yield from _distribute(0.1, node, re.findall(r"(?<![\w.])\d+(?:\.\d+)?\b", self._hints))
            yield from _distribute(0.1, node, self._list_variables(node))
        elif node.type in ("string_content", "string_fragment"):
            others = [get_text(other) for other in self._list_neighbours(node) if other.type == node.type]
            yield from _distribute(0.3, node, _sort_by_similarity(text, others))
            yield from _distribute(0.3, node, ("", text.strip(), text.lower(), text.upper()))
            quoted = (match[2] for match in re.finditer(r"""(['"])([^'"\n]*)\1""", self._hints))
            yield from _distribute(0.2, node, _sort_by_similarity(text, quoted, min_ratio=0.6))

    def _invert_predicate(self, node: Node) -> Iterator[_Mutation]:
        """Invert every Boolean constant in the function that contains `node`."""
        function = next(
            (s for s in self._file.list_scopes(node) if re.search("function|method", s.type)), None
        )
        constants = [n for n in iterate_nodes(function) if n.type in ("true", "false")] if function else []
        if function and len(constants) > 1:
            offset, case = function.start_byte, str.title if self._is_python else str.lower
            edits = (
                TextEdit(n.start_byte - offset, n.end_byte - offset, case(str(n.type == "false")))
                for n in constants
            )
            yield 0.5, function, apply_text_edits(get_text(function), edits)

    def _replace_name(self, node: Node) -> Iterator[_Mutation]:
        role, name = get_role(node), get_text(node)
        if "identifier" not in node.type or role == "keyword_argument.name" or role == "pair.key":
            return
        if is_binding(node) and not role.startswith(("assignment.", "augmented_assignment.")):
            return
        yield from self._replace_token(node)
        if role in _MEMBER_ROLES and node.parent:
            names = self._members[get_text(node.parent.named_children[0]), _is_callee(node.parent)]
        elif _is_callee(node):
            names = self._functions
        else:
            names = self._list_variables(node)
        names = sorted(_sort_by_similarity(name, names), key=lambda each: -self.rate_familiarity(node, each))
        yield from _distribute(0.3 if _is_callee(node) else 0.9, node, names)
        if name in self._hints:  # a misspelled name, as in a NameError or an AttributeError
            known = [*re.findall(r"\w+", self._hints), *self._names]
            yield from _distribute(0.3, node, _sort_by_similarity(name, known, min_ratio=0.8))

    def _adjust_number(self, node: Node) -> Iterator[_Mutation]:
        """Add or subtract 1, or take the absolute value, where an expression is used as a number."""
        text, role, operator = get_text(node), get_role(node), get_operator(node.parent)
        is_arithmetic = get_operator(node) in ("+", "-", "*", "/", "//", "%")
        if not is_arithmetic and not re.fullmatch(
            r"identifier|(call|attribute|member|subscript|unary)\w*", node.type
        ):
            return
        if re.search(r"[-+] ?\d+$", text) or re.fullmatch(r"[-+] ?\d+", _get_following_text(node)):
            return  # mutating that constant is equivalent
        call = node.parent.parent if node.parent and role.startswith("argument") else None
        callee = get_text(call.child_by_field_name("function")) if call else ""
        is_bound = role.startswith("slice.") or role in ("subscript.subscript", "subscript_expression.index")
        is_bound |= operator in ("<", "<=", ">", ">=") or callee.endswith(
            ("range", "slice", "substring", ".at")
        )
        if is_bound or re.search(r"^(return_st|argument|comparison|binary)|\.(right|value)$", role):
            template = "({} {} 1)" if operator in ("-", "*", "/", "//", "%", "**") else "{} {} 1"
            weight = 2.1 if callee == "range" else 0.8 if is_bound else 0.2
            yield from _distribute(weight, node, (template.format(text, sign) for sign in "+-"))
            if is_arithmetic:
                yield 0.3 if get_operator(node) == "-" else 0.05, node, f"{self._abs}({text})"

    def _negate_condition(self, node: Node) -> Iterator[_Mutation]:
        role = get_role(node)
        if node.type == "parenthesized_expression" and role.endswith("_statement.condition"):
            condition = node.named_children[0]
        elif re.search(r"\.condition$|^if_clause", role) or get_operator(node.parent) in _LOGICAL:
            condition = node
        else:
            return
        text = get_text(condition)
        if get_operator(condition) in _LOGICAL or (not self._is_python and get_operator(condition)):
            text = f"({text})"
        if not re.match(r"not\b|!", text):
            yield 0.3, condition, f"not {text}" if self._is_python else f"!{text}"

    @property
    def _abs(self) -> str:
        return "abs" if self._is_python else "Math.abs"

    def _list_neighbours(self, node: Node) -> list[Node]:
        """Return the nodes of the outermost function that contains `node`, or else of the file."""
        functions = [
            scope for scope in self._file.list_scopes(node) if re.search("function|method", scope.type)
        ]
        scope = functions[-1] if functions else self._file.root
        return [other for other in self._leaves if scope.start_byte <= other.start_byte < scope.end_byte]

    def _list_variables(self, node: Node) -> list[str]:
        scopes = self._file.list_scopes(node)
        return [
            get_text(binding)
            for binding, scope in reversed(self._variables)
            if scope in scopes
            and (scope != self._file.root or len(scopes) == 1 or get_text(node).isupper())
            and binding.start_byte < node.start_byte
            and get_text(binding) not in ("self", "cls")
        ]

    @cached_property
    def _tokens(self) -> list[Node]:
        return [node for node in self.nodes if not node.child_count]

    @cached_property
    def _token_indices(self) -> dict[Node, int]:
        return {node: index for index, node in enumerate(self._tokens)}

    @cached_property
    def _trigrams(self) -> set[tuple[str, ...]]:
        return {*_list_trigrams([*map(get_text, self._tokens)])}

    @cached_property
    def _statements(self) -> dict[str, list[Node]]:
        """The statements of one line, by their text."""
        statements = defaultdict(list)
        for node in self.nodes:
            if node.type.endswith("_statement") and node.start_point.row == node.end_point.row:
                statements[get_text(node)].append(node)
        return statements

    @cached_property
    def _leaves(self) -> list[Node]:
        return [node for node in self._tokens if node.is_named]

    @cached_property
    def _names(self) -> set[str]:
        return {get_text(node) for node in self._leaves if "identifier" in node.type}

    @cached_property
    def _variables(self) -> list[tuple[Node, Node]]:
        """Each identifier that binds a variable, with its scope."""
        bindings = (node for node in self._leaves if "identifier" in node.type and is_binding(node))
        return [
            (node, self._file.list_scopes(node)[0])
            for node in bindings
            if get_text(node) not in self._functions
        ]

    @cached_property
    def _functions(self) -> list[str]:
        return [
            get_text(node)
            for node in self._leaves
            if _is_callee(node) or re.fullmatch(r"(function|class)_de\w+\.name", get_role(node))
        ]

    @cached_property
    def _members(self) -> dict[tuple[str, bool], list[str]]:
        """Attribute names by their receiver, and by whether they are called."""
        members = defaultdict(list)
        for node in self._leaves:
            if node.parent and get_role(node) in _MEMBER_ROLES:
                key = get_text(node.parent.named_children[0]), _is_callee(node.parent)
                members[key].append(get_text(node))
        return members


def _replace_logical_operators(node: Node) -> Iterator[_Mutation]:
    """Replace all operators of a chain such as `a and b and c`."""
    operator, edits, link = get_operator(node), [], node
    while operator in _LOGICAL and get_operator(link) == operator:
        start = link.children[1].start_byte - node.start_byte
        edits.append(TextEdit(start, start + len(operator), _LOGICAL[operator]))
        link = link.children[0]
    if len(edits) > 1:
        yield 1.0, node, apply_text_edits(get_text(node), edits)


def _swap_children(node: Node) -> Iterator[_Mutation]:
    """Swap two operands, arguments, unpacking targets, elements or branches."""
    children = list_children(node)
    if node.type in ("conditional_expression", "ternary_expression"):
        del children[node.type == "conditional_expression"]
    elif operator := get_operator(node):
        if operator not in _NON_COMMUTATIVE:
            return
    elif not re.fullmatch(
        r"argument(s|_list)|(pattern|expression)_list|(tuple|array)(_pattern)?|list", node.type
    ):
        return
    pairs = [*combinations(children, 2)] if len(children) <= 4 else []
    for left, right in pairs:
        edits = [
            TextEdit(old.start_byte - node.start_byte, old.end_byte - node.start_byte, get_text(new))
            for old, new in ((left, right), (right, left))
        ]
        yield 0.6 / len(pairs), node, apply_text_edits(get_text(node), edits)


def _remove_part(node: Node) -> Iterator[_Mutation]:
    """Remove an operand, a unary operator, a call around a value, a last argument or a statement."""
    children = list_children(node)
    if operator := get_operator(node):
        if operator in _LOGICAL or (node.type != "comparison_operator" and not re.search("[<>=]", operator)):
            for kept, removed in zip(children, reversed(children), strict=True):
                is_constant = re.fullmatch(r"-?\d+", get_text(removed))
                yield 0.9 if is_constant else 0.5 if operator in _LOGICAL else 0.3, node, get_text(kept)
    elif node.type in ("not_operator", "unary_operator", "unary_expression"):
        yield 0.6, node, get_text(children[0])
    elif node.type in _CALLS and not get_role(node).startswith("expression_statement"):
        callee, arguments = children[0], children[-1].named_children
        if callee.type in ("attribute", "member_expression") and get_text(callee.children[0]) != "Math":
            yield 0.25, node, get_text(callee.children[0])
        if arguments and children[-1].type != "generator_expression":
            text = get_text(arguments[0])
            needs_parentheses = get_operator(arguments[0]) and get_operator(node.parent)
            yield 0.35, node, f"({text})" if needs_parentheses else text
            yield 0.15, children[-1], f"({', '.join(map(get_text, arguments[:-1]))})"
    elif node.type in ("list", "tuple", "set", "array") and len(children) > 2:
        for child, following in pairwise(children):
            edit = TextEdit(child.start_byte - node.start_byte, following.start_byte - node.start_byte, "")
            yield 0.3, node, apply_text_edits(get_text(node), [edit])
    elif re.fullmatch(r"(expression|if|break|continue|return)_statement", node.type) and _is_in_block(node):
        yield 0.35, node, ""


def _list_trigrams(tokens: Sequence[str]) -> list[tuple[str, ...]]:
    return [*zip(tokens, tokens[1:], tokens[2:], strict=False)]


def _is_degenerate(node: Node, replacement: str) -> bool:
    """Return whether the mutation repeats an operand or element, or adds a no-op such as `* 1`.

    Such a mutant is either an obscure way to remove that operand, or passes the tests by accident.
    """
    parent, operator = node.parent, get_operator(node.parent)
    if replacement == _IDENTITIES.get(operator):
        return bool(parent and (parent.children[2] == node or operator in "*+"))
    if parent and not node.is_named and operator:  # compare the whole expression with the other conditions
        if get_text(parent.children[2]).removesuffix(".0") == _IDENTITIES.get(replacement):
            return True
        node, replacement = parent, get_text(parent).replace(operator, replacement, 1)
        parent, operator = node.parent, get_operator(node.parent)
    is_collection = (
        parent and parent.type in ("list", "tuple", "set", "array") and parent.named_child_count > 2
    )
    if not parent or not (is_collection or operator not in ("", "*")):
        return False
    siblings = [*list_children(parent), *(parent.children[0].children if operator in _LOGICAL else ())]
    return any(get_text(sibling) == replacement for sibling in siblings)


def _get_following_text(node: Node) -> str:
    """Return `+ 1` for the `a` of `a + 1`."""
    operator = node.next_sibling
    return get_text(operator) + get_text(operator.next_sibling) if operator else ""


def _is_in_block(node: Node) -> bool:
    """Removing the body of `if (a) f()` would make the next statement its body."""
    return bool(node.parent and node.parent.type in ("block", "statement_block", "module", "program"))


def _is_callee(node: Node) -> bool:
    return get_role(node) in ("call.function", "call_expression.function")


def _is_docstring(node: Node) -> bool:
    return node.type == "expression_statement" and node.children[0].type == "string"


def _sort_by_similarity(text: str, options: Iterable[str], min_ratio: float = 0) -> list[str]:
    ratios = {option: SequenceMatcher(None, text, option).ratio() for option in dict.fromkeys(options)}
    return sorted((option for option in ratios if ratios[option] >= min_ratio), key=lambda o: -ratios[o])


def _distribute(weight: float, node: Node, replacements: Iterable[str]) -> Iterator[_Mutation]:
    """Divide `weight` among the first distinct `replacements`."""
    distinct = [text for text in dict.fromkeys(replacements) if text != get_text(node)][:_MAX_ALTERNATIVES]
    return ((weight / len(distinct), node, text) for text in distinct)
