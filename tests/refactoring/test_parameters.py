import pytest

from deskmate.refactoring.parameters import add_parameter


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("def f():\n    g()\n", "def f(n=1):\n    g(n=n)\n"),
        ("def f(a: str):\n    h(a)\n", "def f(a: str, n: int = 1):\n    h(a)\n"),
        ("def f(*a, **k):\n    g(*a, **k)\n", "def f(*a, n=1, **k):\n    g(*a, n=n, **k)\n"),
        ("def f(a, /):\n    g(g('é'),)\n", "def f(a, /, n=1):\n    g(g('é', n=n), n=n,)\n"),
        ("@cache\ndef f(\n    a,  # b\n):\n    pass\n", "@cache\ndef f(\n    a, n=1,  # b\n):\n    pass\n"),
        ("def f(a):\n    g(x for x in a)\n", "def f(a, n=1):\n    g((x for x in a), n=n)\n"),
    ],
)
def test_parameter_is_declared_and_passed_on(before, expected):
    assert add_parameter("a.py", before, 0, "n", "1", ["g"]) == expected
