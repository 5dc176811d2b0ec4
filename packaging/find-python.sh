#!/usr/bin/env bash
# Print the path of a Python interpreter that can run Deskmate, or explain how to install one.
# If $PYTHON is set, it is the only candidate.
set -euo pipefail
version=$(<"$(dirname "$0")/../.python-version")

# The base executable is neither a pyenv shim nor inside a .venv that is about to be replaced.
# PySide6 has no wheel for free-threaded builds.
probe="
import os, sys, sysconfig
if sys.version_info < (${version/./, }) or sysconfig.get_config_var('Py_GIL_DISABLED'):
    sys.exit(1)
print(os.path.realpath(sys._base_executable))"

list_candidates() {
  # A pyenv shim obeys the nearest .python-version, and fails if that version is not installed. So every
  # match on PATH is tried, and pyenv's and uv's installation directories too.
  type -ap "python$version" || true
  printf '%s\n' \
    "${UV_PYTHON_INSTALL_DIR:-${XDG_DATA_HOME:-$HOME/.local/share}/uv/python}/cpython-$version"*/bin/python3 \
    "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version"*/bin/python3
  type -ap python3 || true
}

if [ -n "${PYTHON:-}" ]; then
  "$PYTHON" -I -c "$probe" 2>/dev/null && exit
  problem="PYTHON=$PYTHON is not a standard build of Python $version or newer."
else
  while IFS= read -r candidate; do
    "$candidate" -I -c "$probe" </dev/null 2>/dev/null && exit
  done < <(list_candidates)
  problem="Python $version was not found."
fi
cat >&2 <<EOF
deskmate: $problem
Debian and Ubuntu do not include Python $version by default. Install it with one of these, then try again:
  uv python install $version    (uv: https://docs.astral.sh/uv/getting-started/installation/)
  pyenv install $version
Or set PYTHON to the path of an interpreter.
EOF
exit 1
