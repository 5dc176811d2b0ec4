"""Answers by writing and running code."""

from deskmate import Assistant, guide_computing, guide_prefix, run_code

assistant = Assistant(
    "Answers by writing a short script and running it.",
    name="interpreter",
    instructions=(
        "Use run_code: never work out or guess a result. Prefer Python, and print what you need. Each run "
        "starts afresh, in the project folder. If one fails, mend it. Then give the result briefly."
    ),
    starters=["Which are the five largest files here?", "Count the files of each type", "Calculate…"],
    tools=[run_code],
    knows_project=True,
    guide=guide_computing,
    prefix=guide_prefix,
)
