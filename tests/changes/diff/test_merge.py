import pytest

from deskmate.changes.diff.hunks import Hunk, compute_diff
from deskmate.changes.diff.merge import merge_states
from deskmate.project.root import FileState


def merge_versions(*versions):
    result = merge_states(*(FileState(v if isinstance(v, bytes) else v.encode()) for v in versions))
    return result.ours.data if result.is_clean else None


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "result"),
    [
        ("a\nb\n", "A\nb\n", "a\nB\n", b"A\nB\n"),
        ("a\nb\n", "a\nb\nmine\n", "a\nB\n", b"a\nB\nmine\n"),
        ("a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n", b"A\nb\nC\n"),
        ("a\nb\nc\n", "a\r\nb\r\nc\r\n", "a\nB\nc\n", b"a\r\nB\r\nc\r\n"),
        ("a\nb\nc\n", "\ufeffa\nb\nc\n", "A\nb\nc\n", b"\xef\xbb\xbfA\nb\nc\n"),
        ("a\n", "a\nmine\n", "a\ntheirs\n", None),
        ("a\nb\n", "a\nx\nb\n", "a\nx\nB\n", None),  # merging would double x
        ("a\nb\n", "a\nb\nmine\n", "a\nB", None),  # merging would glue two lines
        ("a\nb\nc\n", "a\nb\nmine\nc\n", "a\nc\n", None),  # mine belongs to what was deleted
        (b"\xe9\nb\nc\n", "é\nb\nc\n", b"\xe9\nb\n\xe8\n", None),  # merging would mix encodings
        ("a\nb\nc\n", "a\nb\nc\n".encode("utf-16"), "a\nb\nC\n", None),
    ],
)
def test_merge(base, ours, theirs, result):
    assert merge_versions(base, ours, theirs) == result


def test_utf16_files_merge_by_line():
    versions = [text.encode("utf-16") for text in ("a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n")]
    assert merge_versions(*versions[:3]) == versions[3]


def test_an_added_function_is_one_hunk_from_its_first_line():
    one, two, three = (f"@test\ndef {name}():\n    pass\n\n".encode() for name in ("one", "two", "three"))
    assert compute_diff(one + three, one + two + three).hunks == [Hunk(4, 4, 4, 8)]


def test_a_repetitive_file_still_gets_small_hunks():
    old = [b"%d\n" % (number * number % 7) for number in range(8000)]
    new = [b"changed\n" if number % 400 == 200 else line for number, line in enumerate(old)]
    hunks = compute_diff(b"".join(old), b"".join(new)).hunks
    assert sum(hunk.old_end - hunk.old_start for hunk in hunks) == 20
