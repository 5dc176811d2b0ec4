"""Convert source code to a command line for its interpreter."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from deskmate.execution.spec import CodeRun

_ES_MODULE = re.compile(r"^\s*(import\s*[\w{*'\"]|export\s)|\bimport\.meta\b|^(?=\S)[^{>\n]*\bawait\s", re.M)
_REQUIRE = "globalThis.require = (await import('node:module')).createRequire(process.cwd() + '/'); "


@dataclass(frozen=True)
class Script:
    arguments: list[str]
    stdin_path: str = os.devnull


def write_script(run: CodeRun, interpreter: str, directory: Path, mount_point: Path) -> Script:
    """Write the code to `directory`, which the run sees at `mount_point`."""

    def write(name: str, code: str, encoding: str = "utf-8") -> str:
        (directory / name).write_text(code, encoding=encoding, errors="replace")
        return str(mount_point / name)

    code = run.code.replace("\r\n", "\n")
    if run.language == "python":
        return Script([interpreter, write("deskmate_run.py", code)])
    if run.language == "javascript":
        # Node resolves the imports of standard input, unlike those of a file, from the project root.
        is_module = bool(_ES_MODULE.search(code))
        code = re.sub(r"^#!", "//", code)
        write("script.js", _REQUIRE + code if is_module and "require(" in code else code)
        return Script([interpreter, *["--input-type=module"] * is_module, "-"], str(directory / "script.js"))
    if os.name == "nt":
        code = f"[Console]::OutputEncoding = [Text.Encoding]::UTF8; {code}\nexit $LASTEXITCODE"
        options = ["-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File"]
        return Script([interpreter, *options, write("script.ps1", code, "utf-8-sig")])
    return Script([interpreter, write("script.sh", code)])


def add_python_command(variables: dict[str, str], directory: Path, mount_point: Path) -> None:
    """Models write `python` even where the system only has `python3`."""
    path = variables["PATH"]
    if os.name != "nt" and not shutil.which("python", path=path) and shutil.which("python3", path=path):
        (directory / "python").write_text('#!/bin/sh\nexec python3 "$@"\n')
        (directory / "python").chmod(0o755)
        variables["PATH"] = f"{path}{os.pathsep}{mount_point}"
