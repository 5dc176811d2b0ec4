#!/usr/bin/env bash
# Create the checkout's .venv with the given extras, and install the system packages that are missing.
# With nothing to do it is silent and needs no network.
#
#   prepare.sh EXTRAS        such as "private-ollama,dev"; $PYTHON chooses the interpreter
set -euo pipefail
[[ ${PYTHON:-} != [!/]*/* ]] || export PYTHON=$PWD/$PYTHON # relative to the caller's directory
cd -P "$(dirname "$0")/.."
exec </dev/null >&2 # the caller's input and output belong to Deskmate
extras=$1

# Each library that Qt loads, and the Debian package that provides it.
libraries="
libEGL.so.1:libegl1 libGL.so.1:libgl1 libglib-2.0.so.0:libglib2.0-0 libdbus-1.so.3:libdbus-1-3
libfontconfig.so.1:libfontconfig1 libxkbcommon.so.0:libxkbcommon0 libX11.so.6:libx11-6
libX11-xcb.so.1:libx11-xcb1 libxkbcommon-x11.so.0:libxkbcommon-x11-0 libxcb-cursor.so.0:libxcb-cursor0
libxcb-icccm.so.4:libxcb-icccm4 libxcb-keysyms.so.1:libxcb-keysyms1 libxcb-image.so.0:libxcb-image0
libxcb-render-util.so.0:libxcb-render-util0 libxcb-shape.so.0:libxcb-shape0 libxcb-randr.so.0:libxcb-randr0
libxcb-sync.so.1:libxcb-sync1 libxcb-xfixes.so.0:libxcb-xfixes0 libxcb-xkb.so.1:libxcb-xkb1"

log() { echo "deskmate: $*"; }

# Fails for a .venv that is broken, was moved, or belongs to another Python.
is_venv_usable() {
  local base_python
  grep -qsF "$PWD/.venv" .venv/pyvenv.cfg || return
  base_python=$(PYTHON=.venv/bin/python bash packaging/find-python.sh 2>/dev/null) || return
  [ -z "${PYTHON:-}" ] || [ "$base_python" = "$(bash packaging/find-python.sh 2>/dev/null)" ] || return
  .venv/bin/python -I -c 'import pip' 2>/dev/null
}

missing_packages() {
  [ "$(uname)" = Linux ] || return 0
  local known entry
  known=$(PATH=$PATH:/sbin:/usr/sbin ldconfig -p 2>/dev/null) || true
  for entry in $libraries; do
    [[ $known == *"${entry%:*} "* ]] || printf '%s ' "${entry#*:}"
  done
  [ -d /usr/share/fonts ] || printf 'fonts-dejavu-core '
  command -v bwrap >/dev/null || printf 'bubblewrap '
}

install_packages() {
  local as_root=()
  command -v apt-get >/dev/null || return
  if [ "$(id -u)" = 0 ]; then
    log "Installing system packages: $*"
  else
    command -v sudo >/dev/null || return
    log "Using sudo to install system packages: $*"
    as_root=(sudo)
    sudo true || return
  fi
  "${as_root[@]}" apt-get update -qq || true # one broken source need not stop the rest
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

if ! is_venv_usable; then
  python=$(bash packaging/find-python.sh)
  if ! "$python" -c 'import ensurepip' 2>/dev/null; then
    package=$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')
    install_packages "$package" || { log "Install $package, then try again."; exit 1; }
  fi
  [ ! -e .venv ] || log "Replacing .venv: it is broken, was moved, or belongs to another Python."
  log "Creating $PWD/.venv with $python"
  rm -rf .venv
  "$python" -m venv .venv
fi

# Asked once for each set of packages: a refusal must not slow every later start.
missing=$(missing_packages)
if [ -n "$missing" ] && [ "$missing" != "$(cat .venv/asked-for 2>/dev/null)" ]; then
  # shellcheck disable=SC2086
  if ! install_packages $missing; then
    log "Going on without: $missing"
    log "The window and sandboxed runs need them (these are Debian's names). See \`deskmate doctor\`."
    printf '%s' "$missing" >.venv/asked-for
  fi
fi

# The stamp holds a checksum of the directory and the dependency files, then the installed extras.
installed="$({ pwd -P; cat pyproject.toml packaging/constraints.txt; } | cksum) $extras"
if ! grep -qsF "$installed" .venv/installed || [ ! -x .venv/bin/deskmate ]; then
  log "Installing Python packages. This takes a minute or two, once."
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --only-binary :all: \
    --constraint packaging/constraints.txt --editable ".[$extras]"
  .venv/bin/python -m compileall -q desktop # pip leaves an editable package uncompiled
  echo "$installed" >.venv/installed
fi
