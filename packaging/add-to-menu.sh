#!/usr/bin/env bash
# Put Deskmate into this user's application menu. It works from a checkout and from a bundle.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
share=${XDG_DATA_HOME:-$HOME/.local/share}
if [ -e "$here/run.sh" ]; then
  program=$here/run.sh icon=$here/../resources/icon.svg
else
  program=$here/deskmate icon=$here/icon.svg
fi

install -Dm644 "$icon" "$share/icons/hicolor/scalable/apps/deskmate.svg"
install -Dm644 "$here/deskmate.metainfo.xml" "$share/metainfo/local.deskmate.Deskmate.metainfo.xml"
mkdir -p "$share/applications"
# The Desktop Entry specification unescapes a quoted argument twice.
quoted=$(printf '%s' "$program" | sed -e 's/["`$\\]/\\&/g' -e 's/\\/\\\\/g' -e 's/%/%%/g')
{
  grep -v '^Exec=' "$here/deskmate.desktop"
  printf 'Exec="%s" %%f\n' "$quoted"
} >"$share/applications/deskmate.desktop"
echo "Deskmate is in the application menu."
