"""A to-do list. It has no tools: the model patches its state."""

from datetime import date

from pydantic import BaseModel, Field

from deskmate import Assistant


class Todo(BaseModel):
    title: str = Field(min_length=1)
    description: str | None = None
    due_date: date | None = None
    done: bool = False


class TodoList(BaseModel):
    todos: list[Todo] = []


assistant = Assistant(
    "Keeps a to-do list.",
    name="todo",
    instructions=(
        "Write dates as YYYY-MM-DD. A finished task is marked done, not removed. "
        "If no task has the name that the user gives, ask. Answer briefly."
    ),
    starters=["Remind me to…", "What is still open?", "Which should I do first?"],
    state=TodoList(),
    notes=lambda: f"Today is {date.today():%A, %Y-%m-%d}.",
    examples=[
        ("I need to renew my passport by Monday", "add"),
        ("What is still open?", "show"),
        ("I have fed the cat", "mark done"),
        ("Put wash the car on my list", "add"),
        ("Move the haircut to tomorrow", "change"),
        ("Forget about the haircut", "remove"),
        ("Tick off the laundry", "mark done"),
        ("Which should I do first?", "reply"),
        ("The laundry isn't finished after all", "mark not done"),
        ("Remind me to pay Ann", "add"),
    ],
)
