"""Requests that name several functions, or that add a parameter."""

import pytest

LABELS = """
    def clean(text: str) -> str:
        text = text.strip()
        text = text.lower()
        return text


    def make_label(text: str) -> str:
        return f"[{clean(text)}]"
    """
BOTH = [["clean", "make_label"]]


@pytest.fixture(autouse=True)
def write_labels(session):
    session.write_files({"labels.py": LABELS})


def count_code_requests(session):
    return sum(question.endswith("Changed code?") for question in session.questions)


async def test_flag_with_an_example_needs_no_written_code(session):
    request = "clean and make_label get keep_case=False, so clean('A', keep_case=True) is 'A'"
    await session.send_request(request, "change", Which=BOTH, want="give", example=" 'A'")
    assert session.get_added_lines("labels.py") == [
        "def clean(text: str, keep_case: bool = False) -> str:",
        "if not keep_case:",
        "text = text.lower()",
        "def make_label(text: str, keep_case: bool = False) -> str:",
        'return f"[{clean(text, keep_case=keep_case)}]"',
    ]
    assert count_code_requests(session) == 0


async def test_body_that_ignores_the_new_parameter_is_written_again(session):
    codes = ["\n    return text.strip()", "\n    return text.strip().lower()[:max_length]"]
    request = "clean and make_label get max_length=20"
    await session.send_request(request, "change", Which=BOTH, want="give", code=codes)
    assert session.get_added_lines("labels.py")[:2] == [
        "def clean(text: str, max_length: int = 20) -> str:",
        "return text.strip().lower()[:max_length]",
    ]
    assert count_code_requests(session) == 2


async def test_argument_for_another_function_is_no_parameter(session):
    code = "def clean(text: str) -> str:\n    return text.split(maxsplit=1)[0]"
    await session.send_request("clean() must split with maxsplit=1", "change", want="only pass", code=code)
    assert session.get_added_lines("labels.py") == ["return text.split(maxsplit=1)[0]"]


async def test_invented_copy_of_another_function_is_removed_from_a_rewrite(session):
    code = "def clean(text: str) -> str:\n    return text.title()\n\ndef make_label(text):\n    return 1"
    await session.send_request("clean() must give title case", "change", code=code)
    assert session.get_added_lines("labels.py") == ["return text.title()"]


async def test_first_retry_keeps_the_callee_and_rewrites_the_caller(session):
    codes = [
        "def clean(text: str) -> str:\n    return text",
        ": str):\n    return missing",
        ": str):\n    return clean(text)",
    ]
    await session.send_request("Simplify clean and make_label", "change", Which=BOTH, code=codes)
    assert session.get_added_lines("labels.py") == ["def make_label(text: str):", "return clean(text)"]
    assert count_code_requests(session) == 3


async def test_new_method_is_not_taken_for_an_edit_of_the_functions_in_its_example(session):
    session.write_files({"box.py": "class Box:\n    size = {}.get(1)\n\n\ndef pack():\n    return Box()\n"})
    request = "Give Box a get(), for use after pack"
    await session.send_request(request, "new function", want="modify", code="(self):\n    return self.size")
    assert session.get_added_lines("box.py") == ["def get(self):", "return self.size"]
