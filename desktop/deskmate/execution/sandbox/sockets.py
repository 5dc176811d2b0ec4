"""Block access to the host's Unix sockets. A read-only mount does not prevent a connection."""

import contextlib
import errno
import os
import platform
import stat
import struct
from pathlib import Path

from deskmate.errors import DeskmateError

# The architecture's audit number, and its numbers for socket(2) and socketpair(2).
_SOCKET_CALL = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
_IO_URING_SETUP = 425


def list_host_sockets() -> set[Path]:
    """Return the socket files that host processes have bound."""
    rows = (line.split(maxsplit=7) for line in Path("/proc/net/unix").read_bytes().splitlines()[1:])
    names = {os.fsdecode(row[7]) for row in rows if len(row) == 8 and not row[7].startswith(b"@")}
    paths = {name for name in names if os.path.isabs(name)}
    if relative := names - paths:
        paths.update(os.path.join(cwd, name) for cwd in _list_working_directories() for name in relative)
    return {Path(os.path.realpath(path)) for path in paths if _is_socket(path)}


def build_socket_filter() -> bytes:
    """Return a seccomp program for runs on the host's network, whose abstract sockets cannot be masked."""
    if platform.machine() not in _SOCKET_CALL:
        raise DeskmateError(f"On {platform.machine()}, a sandboxed run with the network needs Linux 7.1.")
    architecture, socket_call, socketpair_call = _SOCKET_CALL[platform.machine()]
    load, if_equal, if_at_least, if_bits_set, finish = 0x20, 0x15, 0x35, 0x45, 0x06
    allow, refuse, x32_calls, af_unix = 0x7FFF0000, 0x00050000 | errno.EACCES, 0x40000000, 1
    program = [  # operation, steps to skip if true, steps to skip if false, operand
        (load, 0, 0, 4),
        (if_equal, 0, 10, architecture),
        (load, 0, 0, 0),
        (if_at_least, 8, 0, x32_calls),
        (if_equal, 7, 0, _IO_URING_SETUP),
        (if_equal, 0, 2, socketpair_call),
        (load, 0, 0, 24),
        (if_bits_set, 4, 3, 2),  # SOCK_DGRAM and SOCK_RAW pairs can send to any address
        (if_equal, 0, 2, socket_call),
        (load, 0, 0, 16),
        (if_equal, 1, 0, af_unix),
        (finish, 0, 0, allow),
        (finish, 0, 0, refuse),
    ]
    return b"".join(struct.pack("HBBI", *step) for step in program)


def _list_working_directories() -> set[str]:
    directories = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            directories.add(os.readlink(f"/proc/{pid}/cwd"))
    return directories


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False
