"""Restrict a command to the Unix sockets that it or its descendants bind.

Started as a script inside the sandbox, because Landlock forbids later mounts: `landlock.py COMMAND...`.
"""

import ctypes
import os
import signal
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ACCESS_FS_REFER, _ACCESS_FS_RESOLVE_UNIX, _SCOPE_ABSTRACT_UNIX_SOCKET = 1 << 13, 1 << 16, 1
_MIN_ABI_VERSION = 9  # Linux 7.1, the first with RESOLVE_UNIX


def is_supported() -> bool:
    try:
        return _call_kernel(_CREATE_RULESET, None, 0, 1) >= _MIN_ABI_VERSION
    except OSError:
        return False


def _restrict_sockets() -> None:
    # Any ruleset denies renames between directories unless it handles and grants REFER.
    attribute = struct.pack("QQQ", _ACCESS_FS_REFER | _ACCESS_FS_RESOLVE_UNIX, 0, _SCOPE_ABSTRACT_UNIX_SOCKET)
    ruleset = _call_kernel(_CREATE_RULESET, attribute, len(attribute), 0)
    path_beneath_rule = struct.pack("=Qi", _ACCESS_FS_REFER, os.open("/", os.O_PATH))
    _call_kernel(_ADD_RULE, ruleset, 1, path_beneath_rule, 0)
    _call_kernel(_RESTRICT_SELF, ruleset, 0)


def _call_kernel(*arguments: int | bytes | None) -> int:
    values = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    if (result := ctypes.CDLL(None, use_errno=True).syscall(*values)) < 0:
        raise OSError(ctypes.get_errno(), f"Landlock system call {arguments[0]!r} failed")
    return int(result)


if __name__ == "__main__":
    _restrict_sockets()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, which exec would preserve
        signal.signal(number, signal.SIG_DFL)
    os.execv(sys.argv[1], sys.argv[1:])
