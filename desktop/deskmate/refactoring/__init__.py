"""Refactorings as pure functions. Nothing here reads the disk or uses a model.

Each takes `texts`, the project's source files by path with LF endings, and returns `FileTexts`: the changed
files, with None for a deleted one. Each raises `RefactoringError` with the reason if it detects a
conflict. A `name` may be qualified, as in `Cart.total`. `lines` (1-based) picks one of several
symbols with that name, by a definition or a use.

rename.rename_symbol(texts, path, name, new_name, lines=None)
    Rename a function, class, method, attribute, variable or parameter, with all references. Every language
    that has a parser.
rename.list_unverified_references(texts, path, name, lines=None)
    The "path:line" of each member access that a rename changes although its receiver's class is unknown.
move.move_file(texts, old_path, new_path)
    Move a file, and update the Python, JavaScript and TypeScript imports of it and in it.
extract.move_definition(texts, path, name, new_path)
    Move a top-level Python, JavaScript or TypeScript definition to an existing or new module, with the
    imports and definitions that it needs. Importers are updated. The old module imports the name if it
    uses or exports it.
delete.delete_definition(texts, path, name, lines=None)
    Delete a definition with its comments, its imports and export entries, and the imports that only it
    used. Refused while other code refers to it.
header.add_header(texts, header)
    Put `header` as a comment at the top of each of `texts` that lacks it and whose language has comments.
"""
