from hypothesis import given, settings
from hypothesis import strategies as st

from deskmate.execution.output import MODEL_HEAD, MODEL_TAIL, OutputBuffer
from deskmate.execution.spec import resolve_language


def collect_output(*pieces):
    output = OutputBuffer(lambda text: None)
    for piece in (*filter(None, pieces), b""):
        output.append(piece)
    return output


@settings(derandomize=True, deadline=None)
@given(st.binary(), st.integers(0, 30))
def test_output_is_independent_of_chunk_boundaries(data, at):
    assert collect_output(data[:at], data[at:]).get_text() == data.decode(errors="replace")


def test_the_excerpt_is_marked_and_keeps_whole_lines_from_both_ends():
    excerpt = collect_output("".join(f"line {n}\n" for n in range(50_000)).encode()).get_excerpt()
    head, tail = (part.splitlines() for part in excerpt.split("characters of output left out …]\n"))
    assert (head[0], tail[-1]) == ("line 0", "line 49999")
    assert all(line.startswith("line ") for line in head[:-1] + tail)
    assert len(excerpt) < MODEL_HEAD + MODEL_TAIL + 60


def test_a_very_long_line_keeps_its_end():
    assert collect_output(b"x" * 500_000 + b"end\n").get_excerpt().endswith("xxend")


def test_the_model_sees_only_the_last_state_of_a_progress_bar():
    assert (
        collect_output(b"\x1b]0;title\x07 10%\r 50%\r\x1b[K100%\r\ndone\x00\r\n").get_excerpt()
        == "100%\ndone"
    )


def test_fence_labels_name_a_language():
    assert list(map(resolve_language, ["Py", "bash ", "node", "java"])) == [
        "python",
        "shell",
        "javascript",
        None,
    ]
