import pytest

from deskmate.diagnostics.imports import add_missing_imports
from deskmate.syntax.imports import insert_imports

FILES = {
    "src/shop/__init__.py": "",
    "src/shop/cart.py": "class Cart: ...\nclass Counter: ...\nLIMIT = 3\ntotal = 0\ndef load(): ...\n",
    "src/shop/disk.py": "def load(): ...\n",
    "src/shop/cli.py": "from shop import app\ndef main(): ...\n",
}


@pytest.mark.parametrize(
    ("code", "statement"),
    [
        ("os.getcwd()", "import os"),
        ("datetime.now()", "from datetime import datetime"),
        ("datetime.date.today()", "import datetime"),
        ("time.sleep(1)", "import time"),
        ("x: Optional[int]", "from typing import Optional"),
        ("x: Callable", "from collections.abc import Callable"),
        ("defaultdict(list)", "from collections import defaultdict"),
        ("chain.from_iterable([])", "from itertools import chain"),
        ("@dataclass\nclass A: ...", "from dataclasses import dataclass"),
        ("Cart()", "from shop.cart import Cart"),
        ("Counter()", "from shop.cart import Counter"),
        ("print(LIMIT)", "from shop.cart import LIMIT"),
    ],
)
def test_unambiguous_name_is_imported(code, statement):
    assert add_missing_imports("src/shop/app.py", code, FILES) == insert_imports("a.py", code, [statement])


@pytest.mark.parametrize(
    "code",
    [
        "load()",
        "main()",
        "print(count, e, total, string, nothing)",
        "string.lower()",
        "def f(code): ...\ncode.interact()",
        "from a import *\nos.getcwd()",
        "os.getcwd(",
        "",
    ],
)
def test_ambiguous_name_is_not_imported(code):
    assert add_missing_imports("src/shop/app.py", code, FILES) == code
