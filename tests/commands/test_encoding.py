"""`deskmate encoding`."""

from deskmate.cli import main


def test_encoding_is_printed_set_and_reset(project_root, capsys):
    (project_root / "a.txt").write_bytes("Müller".encode("cp850"))
    command = ["encoding", "--project", str(project_root), "a.txt"]
    assert [main(command + name) for name in ([], ["CP850"], ["utf-8"], [], ["auto"])] == [0, 0, 1, 0, 0]
    guessed, *rest = capsys.readouterr().out.splitlines()
    assert guessed.endswith(" (guessed)") and rest == ["cp850", "cp850", guessed]
