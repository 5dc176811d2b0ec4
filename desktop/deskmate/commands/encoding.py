"""`deskmate encoding`: print, set or reset the encoding of a file."""

import argparse

from deskmate.commands.terminal import print_output
from deskmate.errors import DeskmateError
from deskmate.project.encodings import load_encodings, save_encoding, validate_encoding
from deskmate.project.root import Project
from deskmate.project.text import decode_text


def main(arguments: argparse.Namespace) -> int:
    project = Project(arguments.project or ".")
    path = project.resolve(arguments.file)
    if (state := project.read(path)) is None:
        raise DeskmateError(f"{arguments.file} does not exist in the project {project.root}.")
    if arguments.name is not None:
        encoding = None if arguments.name == "auto" else validate_encoding(arguments.name, state.data)
        save_encoding(project.root, path, encoding)
    file = decode_text(state.data, load_encodings(project.root).get(path))
    print_output(f"{file.encoding} (guessed)" if file.is_guessed else file.encoding)
    return 0
