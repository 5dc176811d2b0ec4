#!/usr/bin/env bash
# Check the import contracts. import-linter needs its own environment: it would hold Pygments below 3.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
environment=.venv/imports
[ -x $environment/bin/python ] || "$(bash packaging/find-python.sh)" -m venv $environment
$environment/bin/python -m pip install --quiet --disable-pip-version-check --only-binary :all: --group imports
PYTHONPATH=desktop exec $environment/bin/lint-imports "$@"
