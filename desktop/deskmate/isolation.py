"""Call a function in a subprocess, when it would hold the GIL long enough to stall the window."""

import pickle
import subprocess
import sys
from collections.abc import Callable

from deskmate.errors import DeskmateError

_SCRIPT = """
import pickle, sys
from deskmate.errors import DeskmateError
function, arguments = pickle.load(sys.stdin.buffer)
try:
    result = function(*arguments), None
except DeskmateError as error:
    result = None, str(error)
pickle.dump(result, sys.stdout.buffer)
"""


def call_isolated[*Arguments, Result](
    is_slow: bool, function: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    """Return `function(*arguments)`, computed in a subprocess if `is_slow`. Blocks."""
    if not is_slow:
        return function(*arguments)
    command = [sys.executable, "-P", "-c", _SCRIPT]  # -P: omit the current directory from sys.path
    process = subprocess.run(command, input=pickle.dumps((function, arguments)), capture_output=True)
    if process.returncode:
        raise DeskmateError(f"A subprocess failed: {process.stderr.decode(errors='replace').strip()[-300:]}")
    result: Result
    result, error = pickle.loads(process.stdout)
    if error:
        raise DeskmateError(error)
    return result
