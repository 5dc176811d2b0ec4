#!/usr/bin/env bash
# Build a self-contained Linux bundle in dist/. See --help.
set -euo pipefail
packaging=$(dirname "$(readlink -f "$0")")
bash "$packaging/prepare.sh" private-ollama
exec "${packaging%/*}/.venv/bin/python" "$packaging/bundle.py" "$@"
