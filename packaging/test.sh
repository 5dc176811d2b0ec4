#!/usr/bin/env bash
# Run the tests, which need no display, Ollama or network. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
bash packaging/prepare.sh private-ollama,dev
QT_QPA_PLATFORM=offscreen exec .venv/bin/python -m pytest --ignore=tests/real "$@"
