"""The default assistant: it reads, changes and runs the project's code."""

from deskmate import FILE_TOOLS, Assistant, guide_coding, guide_prefix, run_code

_MIN_PARAMETERS_FOR_PLAN = 7_000_000_000

assistant = Assistant(
    "You are a coding assistant in the user's project.",
    name="code",
    instructions=(
        "Paths are relative to the project folder. Look at code before you change it or describe it. Use "
        "edit_file for a part of a file, write_file for a new one. The user reviews your changes before they "
        "are saved, so do not ask first, and change only what was asked. Answer briefly, citing path:line."
    ),
    starters=[
        "What can you tell me about this project?",
        "Write a README",
        "Run the tests and explain any failure",
    ],
    tools=[*FILE_TOOLS, run_code],
    plan=lambda model: model.parameters >= _MIN_PARAMETERS_FOR_PLAN,
    knows_project=True,
    guide=guide_coding,
    prefix=guide_prefix,
)
