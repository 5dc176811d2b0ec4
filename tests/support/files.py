"""Create and snapshot project directories."""

import os
import stat

NUMBERED_LINES = "".join(f"line {number}\n" for number in range(1, 31))


def change_lines(*numbers, **words):
    """Return `NUMBERED_LINES` with the given lines in uppercase, and others (`n5="word"`) replaced."""
    lines = [
        line.upper() if at in numbers else line for at, line in enumerate(NUMBERED_LINES.splitlines(), 1)
    ]
    return "".join(f"{words.get(f'n{at}', line)}\n" for at, line in enumerate(lines, 1))


def write_files(directory, files):
    for path, content in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        (directory / path).chmod(0o644)


def snapshot_directory(directory):
    """Return each file and directory, with its mode and bytes."""
    return {
        path.relative_to(directory).as_posix(): (
            stat.S_IMODE(path.lstat().st_mode),
            os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None,
        )
        for path in directory.rglob("*")
    }


def edit_on_disk(file, old, new):
    assert old.encode() in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))


def switch_branch(directory, name):
    write_files(directory, {".git/HEAD": f"ref: refs/heads/{name}\n"})
