"""The desktop UI. Only this package imports Qt."""

import builtins
import importlib

# PySide replaces `builtins.__import__` for `__feature__` imports, which Deskmate does not use. Its hook reads
# and caches the source of each module imported later, which costs 9 MB and slows startup. It has no opt-out.
_plain_import = builtins.__import__
importlib.import_module("PySide6.QtCore")
builtins.__import__ = _plain_import
