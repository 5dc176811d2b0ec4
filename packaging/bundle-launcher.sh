#!/bin/sh
# Start Deskmate from this relocatable bundle.
here=$(dirname "$(readlink -f "$0")")

# Appended, so that the system's bubblewrap takes precedence: some systems permit only that one.
export PATH="$PATH:$here/programs"
export SSL_CERT_FILE="${SSL_CERT_FILE:-$here/runtime/ssl/cacert.pem}"
if [ -d "$here/models" ]; then
  # Use a separate port: an Ollama that is already running would not have these models.
  export OLLAMA_HOST="${OLLAMA_HOST:-127.0.0.1:11436}" OLLAMA_MODELS="${OLLAMA_MODELS:-$here/models}"
  export DESKMATE_OLLAMA="${DESKMATE_OLLAMA-$here/programs/ollama}"
fi
# The system's libraries match its graphics drivers, so the bundled ones are only a fallback.
if ldd "$here"/runtime/lib/python3.[0-9][0-9]/site-packages/PySide6/Qt/plugins/platforms/libqxcb.so 2>&1 |
  grep -q 'not found'; then
  export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$here/spare-libraries"
fi
exec "$here/runtime/bin/python" -I -c 'import sys, deskmate.cli; sys.exit(deskmate.cli.main())' "$@"
