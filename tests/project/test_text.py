import random
import subprocess
import sys

import pytest

from deskmate.errors import DeskmateError
from deskmate.project.text import NotTextError, decode_text, split_lines

WESTERN = "# Größe und Qualität für Renée\r\nprice = '5 €'\r\n"
SAVED = [
    (WESTERN, "utf-8"),
    (WESTERN, "cp1252"),
    (WESTERN, "utf-16-le"),
    ("# Привет, это настройки сервера\npath = 'C:\\\\temp'\n", "cp1251"),
    ("# これは設定ファイルです。変更しないでください。\npath = '~\\\\temp'\n", "cp932"),
    ("# 这是一个配置文件。请不要修改这个文件的内容。\nx = 1\n", "gbk"),
    ("# 이것은 설정 파일입니다. 수정하지 마십시오.\nx = 1\n", "euc-kr"),
    ("a = b+AGE-c +ZeVnLIqe-\n", "ascii"),
    ("", "utf-8"),
]


@pytest.mark.parametrize(("text", "encoding"), SAVED)
def test_reads_and_writes_back_the_same_bytes(text, encoding):
    file = decode_text(text.encode(encoding))
    assert file.text == text
    assert file.encode(file.text) == text.encode(encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_bom_is_hidden_and_kept_with_its_byte_order(encoding):
    file = decode_text(("\ufeff" + WESTERN).encode(encoding))
    assert file.text == WESTERN
    assert file.encode("é") == "\ufeffé".encode(encoding)


def test_ascii_grows_into_utf8_unless_the_file_declares_otherwise():
    assert decode_text(b"x = 1\n").encode("é") == "é".encode()
    assert decode_text(b"x = 1\n\x0c\n").encode("é") == "é".encode()
    assert decode_text(b"# coding: latin-1\nx = 1\n").encoding == "iso8859-1"


def test_one_accent_far_into_a_file_is_seen():
    text = "x = 1\n" * 60_000 + "# é\n"
    assert decode_text(text.encode()).text == text


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n", b"text\n" * 500 + b"\0", random.Random(1).randbytes(999)]
)
def test_binary_is_refused(data):
    with pytest.raises(NotTextError, match="binary"):
        decode_text(data)


@pytest.mark.parametrize(
    ("encoding", "character", "code"), [("cp1252", "→", "2192"), ("utf-8", "\ud83d", "D83D")]
)
def test_a_character_that_cannot_be_saved_is_named(encoding, character, code):
    with pytest.raises(DeskmateError, match=rf"U\+{code}") as refusal:
        decode_text(WESTERN.encode(encoding)).encode(character)
    assert str(refusal.value).encode()


def test_only_real_line_ends_end_a_line():
    assert split_lines("a\fb\u2028c\r\n\nd\re") == ["a\fb\u2028c\r\n", "\n", "d\r", "e"]
    assert split_lines("") == []
    assert decode_text(b"a\r\nb\rc\n").lf_text == "a\nb\nc\n"


def test_heavy_libraries_wait_for_first_use():
    code = (
        "import sys, deskmate.changes.matching.edit;"
        "print({'chardet', 'rapidfuzz', 'tree_sitter', 'yaml'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize(
    "log",
    [
        "\x1b[32mok\x1b[0m\n",
        "\x1b[1;31mFehler\x1b[0m Größe für Renée\n" * 40,
        "\x1b]0;title\x07\x1b[2K\r 50%\x1b[?25l\x1b(B\x1b[m\n",
        "N\bNA\bAM\bME\bE\n",
    ],
)
def test_terminal_output_is_text(log, encoding):
    assert decode_text(log.encode(encoding)).text == log


def test_guessed_encoding_accepts_only_characters_that_the_file_contains():
    data = "name = 'Müller'\n".encode("cp1252")
    file = decode_text(data)
    assert file.is_guessed and file.encode(file.text * 2 + "x") == data * 2 + b"x"
    with pytest.raises(DeskmateError, match=rf"U\+00F8.*{file.encoding}.*guess"):
        file.encode(file.text + "ø")
    assert decode_text(data, "cp1252").encode("ø") == b"\xf8"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_configured_encoding_is_ignored_after_conversion_to_unicode(encoding):
    assert decode_text(WESTERN.encode(encoding), "cp1252").text == WESTERN
