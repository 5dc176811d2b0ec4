"""Each kind of request, from the message to the pending change, with the real sandbox."""

import subprocess

import pytest

from deskmate.agent.pipeline.prompts import ModelProfile, load_prefix
from deskmate.agent.prompting.tokens import count_tokens
from deskmate.agent.transcript.entries import Attachment, Notice
from tests.support.fake_ollama import make_text_reply
from tests.support.turns import get_entries

SHOP = {
    "shop/__init__.py": "",
    "shop/limits.py": "MAX_ITEMS = 5\nRETRY_COUNT = 2\n",
    "shop/cart.py": '''
        from shop.limits import MAX_ITEMS


        def net_price(price, rate):
            """The price without tax.

            The rate is a fraction.
            """
            # Rounded to cents.
            return round(price / (1 + rate), 2)


        def is_full(items):
            print("checking")
            return len(items) >= MAX_ITEMS


        class Cart:
            def __init__(self):
                self.items = []
        ''',
    "README.md": "# Shop\n\nUse `net_price` with a price and a rate.\n\n## Licence\n",
}
TESTS = {
    "tests/test_cart.py": """
        import unittest

        from shop.cart import is_full, net_price


        class CartTest(unittest.TestCase):
            def test_net_price(self):
                self.assertEqual(net_price(12, 0.2), 10)
                self.assertEqual(net_price(15, 0.5), 10)

            def test_is_full(self):
                self.assertTrue(is_full([1] * 5))
        """
}


@pytest.fixture(autouse=True)
def shop(session):
    session.write_files(SHOP)


def inject_fault(session, old, new):
    session.write_files(TESTS | {"shop/cart.py": SHOP["shop/cart.py"].replace(old, new)})


def test_prefix_is_within_its_token_budget():
    assert sum(count_tokens(message["content"]) + 5 for message in load_prefix()) <= 500


async def test_setting_is_found_by_plain_words_and_a_follow_up_changes_it_again(session):
    await session.send_request("Allow a retry count of 4", "change", code=" 4")
    assert session.pending == {"shop/limits.py": "MAX_ITEMS = 5\nRETRY_COUNT = 4\n"}
    await session.send_request("make that 6", "same", code=" 6")
    assert session.get_added_lines("shop/limits.py") == ["RETRY_COUNT = 6"]
    assert "Allow a retry count of 4" in session.questions[-1]


async def test_rewrite_keeps_comments_and_adds_imports(session):
    code = "def net_price(price, rate):\n    # changed\n    return math.floor(price / (1 + rate))"
    await session.send_request("net_price should round down", "change", code=code)
    assert session.get_added_lines("shop/cart.py") == ["import math", "return math.floor(price / (1 + rate))"]
    assert "# Rounded to cents." in session.pending["shop/cart.py"]
    assert "Rounded" not in session.questions[-1]


async def test_selection_is_the_target(session):
    selection = [Attachment("shop/limits.py", 1, 1)]
    await session.send_request("double this", "change", selection, code=" 10")
    assert session.get_added_lines("shop/limits.py") == ["MAX_ITEMS = 10"]


async def test_candidate_with_an_undefined_name_is_retried_with_the_diagnostic(session):
    codes = [f"def is_full(items):\n    return len(items) > {name}" for name in ("LIMIT", "MAX_ITEMS")]
    await session.send_request("is_full is off by one", "change", code=codes)
    assert session.get_added_lines("shop/cart.py") == ["return len(items) > MAX_ITEMS"]
    assert "LIMIT" in session.questions[-1]


async def test_edit_covers_several_functions_and_the_named_document(session):
    await session.send_request(
        "net_price and is_full get a `verbose` option. Mention it in the README.",
        "change",
        Which=[["net_price", "is_full"]],
        code=[
            "def net_price(price, rate, verbose=False):\n    return round(price / (1 + rate), 2)",
            ", verbose=False):\n    return len(items) >= MAX_ITEMS",
        ],
        sentence="` prints details.",
    )
    assert session.pending["shop/cart.py"].count("verbose=False") == 2
    assert session.get_added_lines("README.md") == ["`verbose` prints details."]


async def test_example_in_the_request_rejects_a_wrong_method(session):
    codes = ["(self, start):\n    return 0", "(self, start):\n    return start + len(self.items)"]
    request = "Give Cart a count_from(start), so that Cart().count_from(3) is 3"
    await session.send_request(request, "new function", code=codes, example=" 3")
    assert session.get_added_lines("shop/cart.py")[-1] == "return start + len(self.items)"


async def test_new_file_holds_only_the_requested_function(session):
    code = "(grams):\n    return grams / 1000\n\nresult = to_kg(5)"
    await session.send_request("Create shop/units.py with to_kg(grams)", "new file", code=code)
    assert session.pending == {"shop/units.py": "def to_kg(grams):\n    return grams / 1000\n"}


async def test_sweep_changes_each_site_and_names_the_skipped_one(session):
    session.write_files({"app.js": "var a = 1;\nvar b = 2; // var\nconsole.log(a++, b);\n"})
    codes = ["const b = 2; // var", "const a = ("]
    answer = await session.send_request("No var in app.js", "bulk edit", want="var", code=codes)
    assert session.get_added_lines("app.js") == ["const b = 2; // var"]
    assert "Skipped: `app.js:1`" in answer


@pytest.mark.parametrize(
    ("text", "kind", "replies", "paths"),
    [
        ("Call MAX_ITEMS CAP", "rename", {"new name": "CAP"}, {"shop/limits.py", "shop/cart.py"}),
        ("Move net_price to shop/tax.py", "move", {}, {"shop/tax.py", "shop/cart.py"}),
        ("Move limits.py to caps.py", "move", {}, {"shop/limits.py", "shop/caps.py", "shop/cart.py"}),
        ("Delete net_price", "delete", {"Delete": "function"}, {"shop/cart.py"}),
        ("Drop the print from is_full", "delete", {"Delete": "print"}, {"shop/cart.py"}),
        ("Delete README.md", "delete", {"Delete": "the file"}, {"README.md"}),
        ("Put # (c) Shop atop limits.py", "header", {"line": "# (c) Shop"}, {"shop/limits.py"}),
        ("Document is_full", "docstring", {"sentence": "Whether it is full."}, {"shop/cart.py"}),
    ],
)
async def test_refactoring_changes_the_expected_files(session, text, kind, replies, paths):
    answer = await session.send_request(text, kind, **replies)
    assert set(session.pending) == paths, answer


async def test_two_tasks_run_in_order(session):
    tasks = [["Set MAX_ITEMS to 9", "Set RETRY_COUNT to 1"]]
    codes = [" 9", " 1"]
    await session.send_request("9 items and 1 retry", ["two", "change"], Each=tasks, code=codes)
    assert session.pending == {"shop/limits.py": "MAX_ITEMS = 9\nRETRY_COUNT = 1\n"}


async def test_answer_omits_invented_files_and_cites_its_sources(session):
    reply = " It is 5. It is set in config.py."
    answer = await session.send_request("What is MAX_ITEMS?", "question", answer=reply)
    assert answer.startswith("It is 5.\n") and "`shop/limits.py:1`" in answer and not session.pending


async def test_one_token_fault_is_repaired_without_a_code_request(session):
    inject_fault(session, "1 + rate", "1 - rate")
    answer = await session.send_request("the tests fail", "fix tests")
    assert session.get_added_lines("shop/cart.py") == ["return round(price / (1 + rate), 2)"]
    assert len(session.questions) == 1 and "now pass" in answer


async def test_repair_rejects_a_fix_that_special_cases_the_tests(session):
    inject_fault(session, "round(price / (1 + rate), 2)", "None")
    cheat = "\n    if price == 12 or price == 15:\n        return 10\n    return None"
    await session.send_request(
        "the tests fail", "fix tests", function=[cheat, "\n    return price / (1 + rate)"]
    )
    assert session.get_added_lines("shop/cart.py") == ["return price / (1 + rate)"]


async def test_nothing_is_proposed_when_no_candidate_passes(session):
    inject_fault(session, "round(price / (1 + rate), 2)", "None")
    answer = await session.send_request("the tests fail", "fix tests", function="    return price")
    assert not session.pending and "propose nothing" in answer


async def test_traceback_from_another_machine_gets_the_missing_import(session):
    session.write_files({"shop/limits.py": "def get_limit():\n    return math.inf\n"})
    traceback = (
        "  File \"/srv/app/shop/limits.py\", line 2, in get_limit\nNameError: name 'math' is not defined"
    )
    await session.send_request(f"Traceback (most recent call last):\n{traceback}", "fix tests")
    assert session.get_added_lines("shop/limits.py")[0] == "import math"


async def test_written_tests_record_real_values_and_omit_failing_calls(session):
    session.write_files(TESTS)
    script = " no tax\nprice = 8\nprint(net_price(price, 0))\n# Case: wrong\nprint(net_price(1))"
    await session.send_request("Test net_price in tests/test_net.py", "write tests", script=script)
    text = session.pending["tests/test_net.py"]
    assert "net_price(price, 0) == 8.0" in text and "net_price(1)" not in text


async def test_failed_script_is_corrected(session):
    answer = await session.send_request("What is 6 times 7?", "calculate", script=["1 / 0", "6 * 7"])
    assert "42" in answer and "ZeroDivisionError" in session.questions[-1]


async def test_request_that_changes_a_tested_value_updates_the_assertion(session):
    test = TESTS["tests/test_cart.py"].replace(
        "assertTrue(is_full([1] * 5))", "assertFalse(is_full([1] * (5 - 1)))"
    )
    session.write_files({"tests/test_cart.py": test})
    answer = await session.send_request("Set MAX_ITEMS to 3", "change", code=" 3")
    assert session.get_added_lines("tests/test_cart.py") == ["self.assertFalse(is_full([1] * (3 - 1)))"]
    assert "changes existing tests" in answer


async def test_small_model_in_the_native_dialect_is_shown_the_code_and_asked_again(
    services, session, fake_ollama
):
    fake_ollama.add_model("small", capabilities=["completion", "tools"], parameters=2_000_000_000)
    await services.select_model("small")
    services.dialect_override = "native"
    replies = ["Done.", '"change"', '"edit_file"', '{"path": "shop/limits.py", "old": "= 5", "new": "= 9"}']
    fake_ollama.queue_replies(*map(make_text_reply, [*replies, "Now done."]))
    assert (await session.conversation.send("Set MAX_ITEMS to 9")).text.startswith("Now done.")
    assert "MAX_ITEMS = 5" in fake_ollama.requests[0]["messages"][-1]["content"]
    assert session.get_added_lines("shop/limits.py") == ["MAX_ITEMS = 9"]


async def test_repair_of_a_function_that_no_failing_test_runs_is_an_edit(session):
    inject_fault(session, "1 + rate", "1 - rate")
    await session.send_request("is_full is broken", "fix tests", code="def is_full(items):\n    return True")
    assert session.get_added_lines("shop/cart.py") == ["return True"]


async def test_question_that_is_classified_as_a_change_is_confirmed(session):
    await session.send_request("Where is MAX_ITEMS set?", "change", want="know", answer=" In limits.py.")
    assert not session.pending


async def test_miscopied_spacing_is_no_change(session):
    code = 'def is_full(items):\n    print("check ing")\n    return len(items)  >= MAX_ITEMS'
    answer = await session.send_request("is_full is wrong", "change", code=code)
    assert not session.pending and "changed nothing" in answer


async def test_new_lines_move_below_the_assignment_that_they_use(session):
    session.write_files({"a.py": "def take(key):\n    item = dict()[key]\n    return item\n"})
    code = (
        "def take(key):\n    if not item:\n        raise ValueError\n    item = dict()[key]\n    return item"
    )
    await session.send_request("take() must refuse an empty item", "change", code=code)
    assert session.pending["a.py"].split("\n")[1:3] == ["    item = dict()[key]", "    if not item:"]


async def test_caller_that_the_request_does_not_name_is_adapted(session):
    caller = "from shop.cart import net_price\n\n\ndef total(price):\n    return net_price(price, 0.2)\n"
    session.write_files({"shop/bill.py": caller})
    codes = [
        "def net_price(price, rate, digits):\n    return round(price / (1 + rate), digits)",
        "return net_price(price, 0.2, 2)",
    ]
    answer = await session.send_request("net_price takes the number of digits", "change", code=codes)
    assert session.get_added_lines("shop/bill.py") == ["return net_price(price, 0.2, 2)"]
    assert "`shop/bill.py`" in answer


async def test_new_parameter_is_added_to_the_doc_comment(session):
    head = "/**\n * @param {string} text\n *     Any text.\n"
    session.write_files({"pad.js": f"{head} */\nfunction pad(text) {{\n  return text.padEnd(8);\n}}\n"})
    code = "function pad(text, min_width) {\n  return text.padEnd(min_width);\n}"
    await session.send_request("Give pad a min_width", "change", code=code, line=" {number} min_width")
    assert session.pending["pad.js"] == f"{head} * @param {{number}} min_width\n */\n{code}\n"


async def test_restructured_file_keeps_every_definition(session):
    session.write_files({"io_tools.py": "def load():\n    return 1\n\n\ndef save():\n    return 2\n"})
    reader = "class Reader:\n    def load(self):\n        return 1"
    both = f"{reader}\n\n\nclass Writer:\n    def save(self):\n        return 2"
    await session.send_request("Split io_tools.py into classes", "split file", code=[reader, both])
    assert session.pending == {"io_tools.py": f"{both}\n"}


async def test_line_that_a_recent_commit_broke_is_restored(session):
    session.write_files(TESTS)
    identity = "-c user.name=test -c user.email=test@example.invalid"
    subprocess.run(f"git init -q; git add .; git {identity} commit -qm a", shell=True, cwd=session.root)
    inject_fault(session, "round(price / (1 + rate), 2)", "int(price) - rate * price * 3")
    answer = await session.send_request("The tests fail", "fix tests")
    assert session.get_added_lines("shop/cart.py") == ["return round(price / (1 + rate), 2)"]
    assert "as in commit" in answer


async def test_written_repair_that_is_one_token_from_passing_is_completed(session):
    inject_fault(session, "round(price / (1 + rate), 2)", "price")
    code = "def net_price(price, rate):\n    return round(price / (1 - rate), 2)"
    await session.send_request("The tests fail", "fix tests", code=code, function=code[code.index("\n") :])
    assert session.get_added_lines("shop/cart.py") == ["return round(price / (1 + rate), 2)"]


async def test_command_in_a_traceback_is_run_on_each_candidate(session):
    session.write_files({"tax.py": 'RATES = {"FR": 20}\n\n\ndef get_rate(code):\n    return RATES[code]\n'})
    traceback = (
        'Traceback (most recent call last):\n  File "<string>", line 1, in <module>\n'
        '    import tax; tax.get_rate("fr")\n'
        "  File \"/srv/tax.py\", line 5, in get_rate\n    return RATES[code]\nKeyError: 'fr'"
    )
    codes = [f"):\n    return RATES[code.{method}()]" for method in ("lower", "upper")]
    await session.send_request(traceback, "fix tests", code=codes)
    assert session.get_added_lines("tax.py") == ["return RATES[code.upper()]"]
    assert '{"FR": 20}' in session.questions[-1]
    assert "/srv/tax.py" not in session.questions[-1]


async def test_sweep_repeats_a_token_replacement_and_asks_where_it_fails(session):
    session.write_files({"a.js": "var a = 1;\na = 2;\nvar b = 3;\nvar c = 4;\n"})
    codes = ["const c = 4;", "let a = 1;"]
    await session.send_request("No var in a.js", "bulk edit", want="var", code=codes)
    assert session.pending == {"a.js": "let a = 1;\na = 2;\nconst b = 3;\nconst c = 4;\n"}
    assert sum(question.endswith("Changed code?") for question in session.questions) == 2


async def test_sweep_offers_another_word_of_the_request_and_still_prefers_the_first(session):
    session.write_files({"a.js": "var a = 1;\nvar b = 2;\nb = a;\n"})
    request = "No var in a.js: const, or let"
    await session.send_request(request, "bulk edit", want="var", code="const b = 2;", replaces="let")
    assert session.pending == {"a.js": "const a = 1;\nlet b = 2;\nb = a;\n"}


async def test_sweep_returns_to_a_skipped_site_with_a_word_that_it_found_later(session):
    session.write_files({"a.js": "var a = 1;\nvar b = 2;\nb = a++;\n"})
    codes = [*["var b = 2;"] * 3, "let a = 1;"]
    await session.send_request("No var in a.js", "bulk edit", want="var", code=codes)
    assert session.pending == {"a.js": "let a = 1;\nlet b = 2;\nb = a++;\n"}


async def test_new_function_without_a_name_is_confirmed_and_becomes_an_edit(session):
    code = "def is_full(items, limit):\n    return len(items) >= limit"
    await session.send_request("Add a limit to is_full", "new function", want="modify", code=code)
    assert session.pending["shop/cart.py"].count("def is_full") == 1
    assert "def is_full(items, limit):" in session.pending["shop/cart.py"]


async def test_repair_that_is_classified_as_a_test_run_is_confirmed(session, monkeypatch):
    monkeypatch.setattr("deskmate.agent.pipeline.prompts._PROFILES", {0: ModelProfile(45, (0,))})
    inject_fault(session, "1 + rate", "1 - rate")
    await session.send_request("The tests fail. Fix it.", "run tests", want="fixed")
    assert session.get_added_lines("shop/cart.py") == ["return round(price / (1 + rate), 2)"]


async def test_long_open_file_is_searched_whole_and_does_not_slow_down_chat(session):
    session.write_files({"long.py": "".join(f"value_{index} = {index}\n" for index in range(3000))})
    answer = await session.send_request("Hello", "chat", [Attachment("long.py")], Hello="Hello.")
    assert "only a part of `long.py`" in answer
    assert count_tokens(session.questions[-1]) < 400
    assert not get_entries(session.conversation, Notice)


async def test_sweep_over_an_operator_rewrites_each_expression_once(session):
    body = 'def check_{0}(name):\n    raise KeyError("%s is empty" % name) from None\n'
    session.write_files({"a.py": f"{body.format('a')}\n\n{body.format('b')}"})
    await session.send_request("No % format in a.py", "bulk edit", want="%", code='f"{name} is empty"')
    assert session.get_added_lines("a.py") == ['raise KeyError(f"{name} is empty") from None'] * 2
    assert sum(question.endswith("Changed code?") for question in session.questions) == 1


async def test_rewritten_expression_that_loses_its_precedence_is_not_used(session):
    session.write_files({"a.py": "def get_area(side):\n    return 1 / side**2\n"})
    codes = ["side * side", "return 1 / (side * side)"]
    await session.send_request("No ** in a.py", "bulk edit", want="**", code=codes)
    assert session.get_added_lines("a.py") == ["return 1 / (side * side)"]


async def test_example_without_a_call_is_passed_to_the_function(session):
    codes = [f"def is_full(items):\n    return {value}" for value in ("None", "'no'")]
    await session.send_request("is_full in words: [1, 2] -> no", "change", code=codes, example=" 'no'")
    assert session.get_added_lines("shop/cart.py") == ["return 'no'"]


async def test_mutants_are_searched_further_after_the_model_fails(session, monkeypatch):
    monkeypatch.setattr("deskmate.agent.pipeline.repair.candidates._MUTATION_SECONDS", 0)
    inject_fault(session, "1 + rate", "1 - rate")
    code = "def net_price(price, rate):\n    return None"
    await session.send_request("The tests fail", "fix tests", code=code, function="\n    return None")
    assert session.get_added_lines("shop/cart.py") == ["return round(price / (1 + rate), 2)"]
    assert len(session.questions) > 1
