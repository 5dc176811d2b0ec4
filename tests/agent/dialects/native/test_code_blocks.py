"""Code that a model prints in its answer becomes a pending change."""

import random

import pytest

from deskmate.agent.dialects.native.code_blocks import CodeBlock, plan_changes, propose_change
from deskmate.errors import DeskmateError
from deskmate.refactoring.code_merge import merge_code
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.turns import get_notices

CART = '''"""A cart."""

import math

LIMIT = 3


class Cart:
    def add(self, item):
        self.items.append(item)

    def count(self):
        return 0


def clear(cart):
    cart.items = []


if __name__ == "__main__":
    clear(Cart())
'''
FIXED = CART.replace("return 0", "return len(self.items)")
METHOD = "def count(self):\n    return len(self.items)\n"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (METHOD, FIXED),
        ("    def count(self):\n        return len(self.items)", FIXED),
        ("class Cart:\n    # ...\n    def count(self):\n        return len(self.items)\n", FIXED),
        (FIXED, FIXED),
        ("LIMIT = 5", CART.replace("= 3", "= 5")),
        ("def one():\n    return 1", CART.replace("= []\n", "= []\n\n\ndef one():\n    return 1\n")),
        (
            "import os\nLIMIT = os.cpu_count()",
            CART.replace("math\n", "math\nimport os\n").replace("3", "os.cpu_count()"),
        ),
        (
            "class Cart:\n    def first(self):\n        return 1",
            CART.replace("return 0\n", "return 0\n\n    def first(self):\n        return 1\n"),
        ),
    ],
)
def test_block_replaces_or_adds_its_symbols(code, expected):
    assert merge_code("cart.py", CART, code).text == expected


@pytest.mark.parametrize(
    ("path", "text", "code", "expected"),
    [
        ("a.yaml", "web:\n  host: a\n  port: 1\n", "web:\n  port: 2", "web:\n  host: a\n  port: 2\n"),
        (
            "a.js",
            "class A {\n  f() {\n    a();\n  }\n}\n",
            "f() {\n  b();\n}",
            "class A {\n  f() {\n    b();\n  }\n}\n",
        ),
        ("a.md", "", "# Title\n\nText", "# Title\n\nText\n"),
    ],
)
def test_merge_supports_other_languages(path, text, code, expected):
    assert merge_code(path, text, code).text == expected


def test_reindentation_keeps_multiline_strings():
    merged = merge_code("cart.py", CART, 'def count(self):\n    return """a\n  b\n    c"""\n')
    assert '        return """a\n  b\n    c"""\n' in merged.text


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print(1)", "defines no"),
        ("def clear(cart):\n    return (", "syntax error|defines no"),
        ("LIMIT = 3\nLIMIT = 4", "twice"),
    ],
)
def test_block_without_a_position_is_refused(code, message):
    with pytest.raises(DeskmateError, match=message):
        merge_code("cart.py", CART, code)


def test_merging_changed_functions_changes_only_those(workspace, project_root):
    rng = random.Random(2)
    for index in range(40):
        before = {f"f{number}": rng.randint(0, 2) for number in range(rng.randint(1, 6))}
        changed = {name: before[name] + 1 for name in rng.sample([*before], rng.randint(1, len(before)))}
        newline = rng.choice(["\n", "\r\n"])

        def render(values):
            return "\n\n".join(f"def {name}():\n    return {value}\n" for name, value in values.items())

        (project_root / f"{index}.py").write_text(render(before), newline=newline)
        propose_change(workspace, f"{index}.py", CodeBlock("python", render(changed)))
        assert workspace.read(f"{index}.py").data.decode() == render(before | changed).replace("\n", newline)


@pytest.fixture
def cart(project_root):
    (project_root / "cart.py").write_text(CART)
    return project_root / "cart.py"


async def test_confirmed_block_becomes_a_pending_change(conversation, fake_ollama, cart):
    answer = f"Use this:\n```python\n{METHOD}\nprint(Cart().count())\n```"
    fake_ollama.queue_replies(
        make_text_reply(answer), make_text_reply('"change"'), make_text_reply('"cart.py"')
    )
    assert (await conversation.send("Fix count")).text.startswith(f"{answer}\n\nNot tested")
    assert conversation.workspace.read_text("cart.py") == FIXED and cart.read_text() == CART
    assert "print(Cart().count())" in get_notices(conversation)[0]


@pytest.mark.parametrize("answers", [['"information"'], ['"change"', '"none"'], ['"change"', '"other.py"']])
async def test_unconfirmed_block_changes_nothing(conversation, fake_ollama, cart, answers):
    fake_ollama.queue_replies(make_text_reply(f"```python\n{METHOD}```"), *map(make_text_reply, answers))
    assert (await conversation.send("How would count look?")).outcome == "done"
    assert not conversation.workspace.revision


async def test_no_question_follows_a_quotation_or_an_edit(conversation, fake_ollama, cart):
    fake_ollama.queue_replies(make_text_reply("It is:\n```python\nLIMIT = 3\n```"))
    await conversation.send("What is the limit in cart.py?")
    fake_ollama.queue_replies(
        make_tool_call_reply("edit_file", path="cart.py", old="= 3", new="= 4"),
        make_text_reply(f"```py\n{METHOD}```"),
    )
    assert (await conversation.send("Make it 4")).outcome == "done"
    assert len(fake_ollama.requests) == 3


async def test_quotation_of_the_old_code_does_not_revert_the_change(conversation, fake_ollama, cart):
    answer = f"```python\n{METHOD}```\nreplaces\n```python\ndef count(self):\n    return 0\n```"
    fake_ollama.queue_replies(*map(make_text_reply, [answer, '"change"', '"cart.py"']))
    await conversation.send("Fix count")
    assert conversation.workspace.read_text("cart.py") == FIXED and len(fake_ollama.requests) == 3


@pytest.mark.parametrize(("code", "count"), [("LIMIT = 5\n", 1), ("path: cart.py\nnew: LIMIT = 5\n", 0)])
def test_unlabelled_block_must_redefine_a_symbol(workspace, cart, code, count):
    assert len(plan_changes(workspace, ["cart.py"], CodeBlock("", code))) == count
