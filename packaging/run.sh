#!/usr/bin/env bash
# Start Deskmate from this checkout, in the current directory. The first start installs what it needs.
set -euo pipefail
packaging=$(dirname "$(readlink -f "$0")")
venv=${packaging%/*}/.venv
bash "$packaging/prepare.sh" private-ollama

# Offer the AppArmor profile once, in a terminal. `doctor` makes the same offer itself.
if [ -t 0 ] && [ -t 2 ] && [ ! -e "$venv/apparmor-checked" ] && [ "${1:-}" != doctor ]; then
  "$venv/bin/python" -P -m deskmate.commands.sandbox_setup
  touch "$venv/apparmor-checked"
fi
exec "$venv/bin/deskmate" "$@"
