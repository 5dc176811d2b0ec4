import pytest

from deskmate.syntax.imports import insert_imports

STATEMENTS = {
    "py": "import os",
    "js": "const b = require('b');",
    "h": "#include <b.h>",
    "go": 'import "b"',
    "rs": "use b::B;",
    "kt": "import b.B",
}


@pytest.mark.parametrize(
    ("suffix", "before", "expected"),
    [
        ("py", "", "@\n"),
        ("py", "import sys", "import sys\n@\n"),
        ("py", "import sys\nx = 1\nimport re\n", "import sys\n@\nx = 1\nimport re\n"),
        ("py", "from a import (\n    b,\n)\n\nx = 1\n", "from a import (\n    b,\n)\n@\n\nx = 1\n"),
        ("py", '"""Doc."""\nx = 1\n', '"""Doc."""\n\n@\n\nx = 1\n'),
        ("py", '# Licence.\n\n"""Doc."""\n', '# Licence.\n\n"""Doc."""\n\n@\n'),
        ("py", "# Licence.\n# MIT.\n\nx = 1\n", "# Licence.\n# MIT.\n\n@\n\nx = 1\n"),
        (
            "py",
            "#!/bin/python\n# About f.\ndef f(): ...\n",
            "#!/bin/python\n\n@\n\n\n# About f.\ndef f(): ...\n",
        ),
        ("py", "__all__ = [\n    'x',\n]\n\nimport re\n", "__all__ = [\n    'x',\n]\n\nimport re\n@\n"),
        ("py", "__all__ = ['x']\nx = 1\n", "@\n\n__all__ = ['x']\nx = 1\n"),
        ("py", "use = 1\n", "@\n\nuse = 1\n"),
        ("js", "'use strict';\nrun();\n", "'use strict';\n\n@\n\nrun();\n"),
        ("js", "/** Doc. */\nfunction f() {}\n", "@\n\n/** Doc. */\nfunction f() {}\n"),
        ("js", "var a = require('a');\na();\n", "var a = require('a');\n@\na();\n"),
        ("h", "#ifndef A\n#define A\nint a;\n#endif\n", "#ifndef A\n#define A\n\n@\n\nint a;\n#endif\n"),
        (
            "h",
            "#define _GNU_SOURCE\n#include <a.h>\nint a;\n",
            "#define _GNU_SOURCE\n#include <a.h>\n@\nint a;\n",
        ),
        ("go", "// Doc.\npackage a\n\nvar a int\n", "// Doc.\npackage a\n\n@\n\nvar a int\n"),
        ("rs", "//! Doc.\nmod a;\nuse a::A;\nfn f() {}\n", "//! Doc.\nmod a;\nuse a::A;\n@\nfn f() {}\n"),
        ("kt", "package a\n\nimport a.A\n\nclass C\n", "package a\n\nimport a.A\n@\n\nclass C\n"),
    ],
)
def test_import_follows_the_header_and_the_leading_imports(suffix, before, expected):
    statement = STATEMENTS[suffix]
    assert insert_imports(f"a.{suffix}", before, [statement]) == expected.replace("@", statement)


def test_directive_precedes_the_imports():
    statements = ["import os", "from __future__ import annotations"]
    text = insert_imports("a.py", '"""Doc."""\n\nimport sys\n', statements)
    assert text == '"""Doc."""\n\nfrom __future__ import annotations\n\nimport sys\nimport os\n'
