"""A copy of Ollama from conda-forge in the data directory. It needs no administrator rights."""

import asyncio
import importlib
import importlib.util
import os
import platform
import shutil
from pathlib import Path

from deskmate.llm.errors import ModelError
from deskmate.llm.providers.ollama_server import get_private_prefix
from deskmate.llm.setup.progress import Progress, ProgressCallback, require_space

INSTALLER_URL = "https://ollama.com/download"
OLLAMA_PACKAGE = "ollama >=0.17.6 cpu*"


def get_install_problem() -> str | None:
    if "DESKMATE_OLLAMA" in os.environ:
        return "If it is, DESKMATE_OLLAMA hides it: unset that variable, or make it name the program."
    if importlib.util.find_spec("rattler"):
        return None
    return "Installed with its private-ollama extra, Deskmate can also fetch a private copy."


def describe_private_copy() -> str:
    is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    return "about 25 MB from conda-forge" + ("" if is_apple_silicon else "; it runs on the CPU only")


async def install_private_copy(report: ProgressCallback) -> None:
    if problem := get_install_problem():
        raise ModelError(f"Ollama is not installed. Get it from {INSTALLER_URL}. {problem}")
    prefix = get_private_prefix()
    require_space((prefix, 300e6))
    report(Progress("Installing Ollama"))
    # A staging directory, so that an incomplete installation is never started.
    staging = prefix.with_name("ollama-partial")
    await asyncio.to_thread(shutil.rmtree, staging, ignore_errors=True)
    await install_packages([OLLAMA_PACKAGE], staging / "prefix", staging / "cache")
    await asyncio.to_thread(shutil.rmtree, prefix, ignore_errors=True)
    (staging / "prefix").rename(prefix)
    await asyncio.to_thread(shutil.rmtree, staging, ignore_errors=True)


async def install_packages(specs: list[str], prefix: Path, cache: Path) -> None:
    await asyncio.to_thread(importlib.import_module, "rattler")
    import rattler

    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        reason = " ".join(str(error).split())[:200]
        raise ModelError(
            f"conda-forge's package could not be installed ({reason}). "
            f"Check the network, or get Ollama from {INSTALLER_URL}."
        ) from error
