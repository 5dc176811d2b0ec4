from datetime import date, timedelta

import pytest

from deskmate import Assistant, tool
from deskmate.assistants.todo import Todo, TodoList
from deskmate.assistants.todo import assistant as todo
from deskmate.dates import find_dates
from tests.support.fake_ollama import make_text_reply
from tests.support.turns import get_prompt_text, get_results, record_events

TOMORROW = (date.today() + timedelta(1)).isoformat()


@pytest.fixture
async def chores(services):
    state = TodoList(todos=[Todo(title=title) for title in ("buy milk", "call the dentist", "buy oat milk")])
    return await services.open_conversation(Assistant("To-dos.", state=state))


def get_column(conversation, field):
    return [each[field] for each in conversation.state["todos"]]


@pytest.mark.parametrize(
    ("words", "day"),
    [
        ("by Friday", "2031-05-09"),
        ("next Wednesday", "2031-05-14"),
        ("the day after tomorrow", "2031-05-09"),
        ("in two weeks", "2031-05-21"),
        ("on 3rd of March", "2032-03-03"),
        ("Dec. 24, 2033", "2033-12-24"),
        ("last Friday", "2031-05-02"),
        ("last Wednesday", "2031-04-30"),
        ("Friday next week", "2031-05-16"),
        ("Friday, 20 June", "2031-06-20"),
        ("two weeks from tomorrow", "2031-05-22"),
        ("3 days before 20 June", "2031-06-17"),
        ("the day before yesterday", "2031-05-05"),
        ("2031-06-01", "2031-06-01"),
        ("31 February, or you may not", None),
    ],
)
def test_dates(words, day):
    assert [each.isoformat() for each in find_dates(words, date(2031, 5, 7)).values()] == [day] * bool(day)


async def test_adding_keeps_only_values_in_the_request(services, guided):
    conversation = await services.open_conversation(todo)
    items = ["buy milk", "feed the cat", "call Ann"]
    answer = await guided(
        conversation, "Add buy milk, and call Ann tomorrow", ["add"], items, "no date", "tomorrow"
    )
    assert answer == f"Added buy milk; call Ann (due date {TOMORROW})."
    item = {"title": "pack", "description": "two bags", "due_date": "2020-01-01"}
    assert await guided(conversation, "Add pack, description: two bags", ["add"], item) == (
        "Added pack (description two bags)."
    )


async def test_an_item_that_the_model_dropped_is_asked_for_again(services, guided):
    conversation = await services.open_conversation(todo)
    await guided(
        conversation,
        "Add buy jam and call Bo tomorrow",
        ["add"],
        ["buy jam"],
        ["call Bo"],
        "no date",
        "tomorrow",
    )
    assert get_column(conversation, "due_date") == [None, TOMORROW]


async def test_a_pronoun_resolves_to_the_previous_exchange(services, guided):
    @tool(read_only=True)
    def paint(thing: str, colour: str) -> str:
        return f"{thing} is {colour}"

    conversation = await services.open_conversation(Assistant("Paints.", tools=[paint]))
    await guided(conversation, "The door is blue", ["reply"], make_text_reply("Yes."))
    tries = {"thing": "it", "colour": "red"}, {"thing": "door", "colour": "blue"}
    await guided(conversation, "Paint it red", ["paint"], *tries, make_text_reply("Done."))
    assert get_results(conversation)[0].text == "door is red"


async def test_marking_changing_showing_and_removing(chores, guided):
    await guided(chores, "buy oat milk is done", ["mark done"], ["buy oat milk"])
    assert get_column(chores, "done") == [False, False, True]
    await guided(
        chores, "Move the dentist to tomorrow", ["change"], ["dentist"], "call the dentist", "due_date"
    )
    assert get_column(chores, "due_date") == [None, TOMORROW, None]
    await guided(chores, "Delete it", ["remove"], "delete", [], "call the dentist")
    assert await guided(chores, "List", ["show"]) == "- buy milk\n- buy oat milk (done)"


@pytest.mark.parametrize("action", ["add", "remove"])
async def test_a_completion_report_marks_the_item_done(chores, guided, action):
    replies = [action], "done", ["rang the dentist"], "call the dentist"
    assert await guided(chores, "I rang the dentist", *replies) == "Marked as done: call the dentist."
    assert get_column(chores, "done") == [False, True, False]


async def test_a_new_item_may_share_words_with_an_open_one(chores, guided):
    assert await guided(chores, "Also flour for the dentist", ["add"], "new", [": flour"]) == "Added flour."


@pytest.mark.parametrize(
    ("message", "replies"),
    [
        ("Drop the milk", [["remove"], "delete", ["milk"]]),
        ("Drop buy bread", [["remove"], "delete", ["buy bread"]]),
        ("Drop buy bread", [["remove"], "delete", ["buy milk"]]),
        ("Drop buy milk chocolate", [["remove"], "delete", ["buy milk chocolate"]]),
        ("Drop buy milkshakes", [["remove"], "delete", ["buy milk"]]),
        ("Drop call the dentists", [["remove"], "delete", ["call the dentists"]]),
        ("Drop buy milk and jam", [["remove"], "delete", ["buy milk", "jam"]]),
        ("Drop it", [["remove"], "delete", []]),
        ("Drop buy milk", [["remove"], None]),
        ("I called the dentistry", [["mark done"], ["called the dentistry"]]),
        ("I paid the dentist", [["mark done"], ["paid the dentist"], "none of these"]),
        ("The milk is done", [["mark done"], ["milk"]]),
    ],
)
async def test_an_inexact_reference_changes_nothing(chores, guided, message, replies):
    before = chores.state
    assert (await guided(chores, message, *replies)).endswith("?")
    assert chores.state == before


async def test_a_partial_title_is_removed_only_after_confirmation(chores, guided):
    question = await guided(chores, "Forget the dentist", ["remove"], "delete", ["dentist"])
    assert question == 'Do you mean "call the dentist"?'
    await guided(chores, "Yes", ["remove"], "delete", [], "call the dentist")
    await guided(chores, "Drop Buy Milk, keep buy oat milk", ["remove"], "delete", ["buy milk"])
    assert get_column(chores, "title") == ["buy oat milk"]


async def test_duplicate_titles_need_an_index(services, guided):
    state = TodoList(todos=[Todo(title="pay", description=text) for text in ("rent", "tax")])
    conversation = await services.open_conversation(Assistant("To-dos.", state=state))
    assert "#2 pay (description tax)" in await guided(conversation, "Drop pay", ["remove"], "delete", ["pay"])
    await guided(conversation, "Drop pay #2", ["remove"], "delete", ["pay #2"])
    assert get_column(conversation, "description") == ["rent"]


async def test_a_date_phrase_can_be_part_of_a_title(chores, guided):
    await guided(chores, "Add read USA Today", ["add"], ["read usa today"], "no date")
    replies = ["change"], ["buy milk"], "title", {"new_title": "Friday shopping"}
    await guided(chores, "Rename buy milk to Friday shopping", *replies)
    assert get_column(chores, "title")[::3] == ["Friday shopping", "read USA Today"]
    assert not any(get_column(chores, "due_date"))


@pytest.mark.parametrize(
    ("current", "given", "copied", "expected"),
    [
        ("", "B-", "B", ""),
        ("", "B-", "b-", "B-"),
        ("", "2.10", "2.1", ""),
        ("", "call 555 1234", "call 555 1243", ""),
        (80, "12k", 12, 80),
        (80, "00420", 420, 80),
        (80, "5% more", 85, 80),
        (80, "-5", 5, 80),
        (80, "5 more", 85, 85),
        (80, "1,200.50", 1200.5, 1200.5),
    ],
)
async def test_a_state_value_is_stored_as_given(services, guided, current, given, copied, expected):
    conversation = await services.open_conversation(Assistant("Notes.", state={"score": current}))
    acknowledgement = [make_text_reply("OK")] * (expected != current)
    await guided(conversation, f"Make it {given}", ["set score"], {"score": copied}, *acknowledgement)
    assert conversation.state == {"score": expected}


async def test_free_form_state(services, guided):
    conversation = await services.open_conversation(Assistant("Notes.", state={}))
    await guided(
        conversation, "My cat is Tom", ["remember"], {"topic": "a/cat", "value": "Tom"}, make_text_reply("OK")
    )
    assert conversation.state == {"a/cat": "Tom"}
    await guided(conversation, "Forget a/cat", ["forget"], ["a/cat"])
    assert conversation.state == {}
    listing = await services.open_conversation(Assistant("Shop.", state={"items": []}, name="shop"))
    await guided(listing, "Add tea and jam", ["add"], ["tea", "jam"])
    assert listing.state == {"items": ["tea", "jam"]}


async def test_tool_results_are_chained_and_a_refusal_is_reported_verbatim(services, guided, fake_ollama):
    @tool(read_only=True)
    def look_up(name: str) -> str:
        return "555"

    def dial(number: str, volume: int = 1) -> str:
        return f"Dialled {number} at {volume}."

    conversation = await services.open_conversation(Assistant("Phone.", tools=[look_up, dial]))
    record_events(conversation, grant=True)
    replies = ["look_up", "dial"], {"name": "Ann"}, {"number": "555", "volume": 9}
    await guided(conversation, "Call Ann", *replies, make_text_reply("Calling."))
    assert "look_up gave: 555" in get_prompt_text(fake_ollama.requests[-2])
    assert "Dialled 555 at 1." in get_prompt_text(fake_ollama.requests[-1])
    conversation = await services.open_conversation(conversation.assistant)
    record_events(conversation, grant=False)
    assert await guided(conversation, "Call Ann", *replies) == "The user declined this call."


async def test_plan(services, guided):
    conversation = await services.open_conversation(Assistant("Plans.", plan=True))
    await guided(conversation, "Plan a move", ["make plan"], ["Pack", "Drive"])
    assert (await guided(conversation, "Packed", ["finish step"], "Pack")).endswith("Next: Drive")
    assert [task.status for task in conversation.plan] == ["done", "todo"]


async def test_a_text_reply_has_history_and_tolerates_invalid_output(services, chores, guided, fake_ollama):
    plain = await services.open_conversation(Assistant("Talks."))
    await guided(plain, "I like tea", make_text_reply("Noted."))
    await guided(plain, "What do I like?", make_text_reply("Tea."))
    assert [m["content"] for m in fake_ollama.requests[-1]["messages"][1:3]] == ["I like tea", "Noted."]
    assert await guided(chores, "Hm", make_text_reply("{not json"), make_text_reply("Pardon?")) == "Pardon?"


async def test_reflection_does_not_repeat_the_actions(chores, guided, fake_ollama):
    fake_ollama.queue_replies(
        make_text_reply('["add"]'),
        make_text_reply('["jam"]'),
        make_text_reply("Be warmer."),
        make_text_reply("Jam is on it!"),
    )
    assert (await chores.send("Add jam", reflect=1)).text == "Jam is on it!"
    assert get_column(chores, "title").count("jam") == 1
