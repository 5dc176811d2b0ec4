import re

import pytest

from deskmate.ui.chat.markdown.renderer import parse_link, render_html


def get_link_targets(markdown):
    html = render_html(markdown, lambda path: path in ("Makefile", "my notes.txt", "docs/b.md"))
    return [parse_link(address) or address for address in re.findall(r'href="([^"]*)"', html)]


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("See docs/b.md, not gone.md, e.g. in the Makefile.", [("docs/b.md", 1)]),
        ("See src/a.py:12.", [("src/a.py", 12)]),
        ("In `src/a.py:12-20` and (b.rs:3:9)", [("src/a.py", 12), ("b.rs", 3)]),
        (
            "`Makefile`, Makefile:4 and `my notes.txt:2`",
            [("Makefile", 1), ("Makefile", 4), ("my notes.txt", 2)],
        ),
        ("[here](src/a.py#L7) and [a.py:1](b.py:2)", [("src/a.py", 7), ("b.py", 2)]),
        ("At 12:30 on localhost:8080, 127.0.0.1:80 or example.com:443, `os.path`", []),
        ("Open http://localhost:8000/a.py:3.", ["http://localhost:8000/a.py:3"]),
        ("[mail](mailto:a@example.com)", ["mailto:a@example.com"]),
    ],
)
def test_links(markdown, expected):
    assert get_link_targets(markdown) == expected


def test_images_are_disabled_and_html_is_escaped():
    html = render_html('![a](a.png) <img src="b.png"> <b>c</b> `<i>` [<u>](x)', lambda path: False)
    assert not re.search("<(img|b|i|u)[ >]", html)
    assert "&lt;img" in html


@pytest.mark.parametrize(
    "markdown", ["> " * 40 + "a", ">" * 3000, "|a" * 150 + "\n" + "|-" * 150 + "\n|" * 99]
)
def test_repeated_delimiters_produce_bounded_markup(markdown):
    assert render_html(markdown, lambda path: False).count("<td") <= 3
