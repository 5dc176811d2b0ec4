"""The projects that tasks run on: pinned packages, fetched once with their own package manager."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

DOWNLOAD_COMMANDS = {
    "pip": [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:"],
    "npm": ["npm", "pack", "--ignore-scripts"],
    "apt": ["apt-get", "download"],
}


def get_project_directory(tasks_file, name):
    """Return the directory `name` in projects/, or else that of the package in projects.json.

    An entry is {"pip" | "npm" | "apt": pinned package, "root": its subdirectory (optional)}.
    """
    if (local_directory := tasks_file.parent / "projects" / name).is_dir():
        return local_directory
    entry = json.loads(tasks_file.with_name("projects.json").read_text(encoding="utf-8"))[name]
    manager = next(key for key in DOWNLOAD_COMMANDS if key in entry)
    directory = user_cache_path("deskmate-tasks") / manager / entry[manager].replace("/", "_")
    if not directory.is_dir():
        download_package(manager, entry[manager], directory)
    return directory / entry.get("root", "package" if manager == "npm" else "")


def download_package(manager, package, directory):
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent) as download_directory:
        subprocess.run(
            [*DOWNLOAD_COMMANDS[manager], package], cwd=download_directory, check=True, capture_output=True
        )
        (archive,) = Path(download_directory).iterdir()
        unpacked_directory = Path(download_directory) / "unpacked"
        if manager == "apt":
            subprocess.run(["dpkg", "-x", archive, unpacked_directory], check=True)
        else:
            shutil.unpack_archive(archive, unpacked_directory, "zip" if manager == "pip" else "gztar")
        for metadata in unpacked_directory.glob("*.dist-info"):
            shutil.rmtree(metadata)
        unpacked_directory.rename(directory)
