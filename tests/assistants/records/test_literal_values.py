"""Record names match exactly, and values are stored as given, in both dialects."""

import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deskmate import DeskmateError
from deskmate.assistants.records.assistant import assistant
from deskmate.assistants.records.csv_table import CsvTable
from deskmate.assistants.records.json_table import JsonTable
from deskmate.assistants.records.json_values import DECODER, dump_json
from deskmate.assistants.records.notation import adjust_value, parse_value
from deskmate.project.encodings import save_encoding
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.turns import get_results

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
PEOPLE = (
    b"name,grade,score,version,due,note\r\n"
    b'Ann,B,80,1.5,2024-01-02,"one\ntwo"\r\n'
    b'William,B,70,2.25,2024-01-03,"three\nfour"\r\n'
    b"Bo Lee,A,60,3.1,2024-01-04,five\r\n"
)
ITEMS = b'[\r\n  {"name": "axe", "cost": 1.50, "tags": ["old"], "sold": false}\r\n]\r\n'


@pytest.fixture(params=["native", "guided"])
def call_tool(request, services, project_root, fake_ollama):
    """Call a tool on a file with content `data`. Return the result and the file's pending bytes."""

    async def call(data, message, tool, **arguments):
        path = "data.json" if data.startswith(b"[") else "data.csv"
        (project_root / path).write_bytes(data)
        if request.param == "guided":
            await services.select_model("tiny")
            fake_ollama.queue_replies(
                make_text_reply(json.dumps([tool])), make_text_reply(json.dumps(arguments))
            )
        else:
            fake_ollama.queue_replies(make_tool_call_reply(tool, **arguments), make_text_reply("OK"))
        conversation = await services.open_conversation(assistant)
        assert (await conversation.send(message)).outcome == "done"
        return get_results(conversation)[-1], conversation.workspace.read(path).data

    return call


@pytest.mark.parametrize("name", ["Anne", "Anns", "Williams", "Lee", "Ann-", "Ann #1", "2.25"])
async def test_an_inexact_name_deletes_nothing(call_tool, name):
    result, data = await call_tool(PEOPLE, f"Delete {name}", "delete_record", name=name)
    assert not result.ok and "?" in result.text and data == PEOPLE


async def test_a_name_truncated_by_the_model_deletes_nothing(call_tool):
    result, data = await call_tool(PEOPLE, "Delete Anne", "delete_record", name="Ann")
    assert "Should Ann be deleted?" in result.text and data == PEOPLE


@pytest.mark.parametrize(
    ("field", "value", "old", "new"),
    [
        ("grade", "B-", b"Ann,B", b"Ann,B-"),
        ("grade", "b", b"Ann,B", b"Ann,b"),
        ("score", "00420", b"80", b"00420"),
        ("score", "+5", b"80", b"+5"),
        ("version", "2.10", b"1.5", b"2.10"),
        ("version", "3", b"1.5", b"3"),
        ("due", "5 March 2025", b"2024-01-02", b"2025-03-05"),
        ("note", "-B2*2", b'"one\ntwo"', b"'-B2*2"),
        ("note", "a\nb\nc", b"one\ntwo", b"a\nb\nc"),
    ],
)
async def test_a_value_is_stored_as_given(call_tool, field, value, old, new):
    _, data = await call_tool(
        PEOPLE, f"Set {field} {value}", "update_record", name="ann", field=field, value=value
    )
    assert data == PEOPLE.replace(old, new)


@pytest.mark.parametrize(
    ("field", "given", "copied", "how"),
    [
        *(
            ("score", text, text, "set")
            for text in ("12k", "5%", "$5", "10-20", "about 5", "1/2", "5)", "lots")
        ),
        ("score", "5%", "5%", "add"),
        ("score", "-5", "-5", "subtract"),
        ("score", "5%", "5", "add"),
        ("score", "12k", "12", "set"),
        ("score", "00420", "420", "set"),
        ("version", "2.10", "2.1", "set"),
        ("grade", "A-", "A", "set"),
        ("note", "six", "six", "add"),
        ("due", "soon", "soon", "set"),
        ("due", "01/02/2025", "01/02/2025", "set"),
    ],
)
async def test_a_value_that_would_be_altered_gets_a_question(call_tool, field, given, copied, how):
    arguments = {"name": "Ann", "field": field, "value": copied, "how": how}
    result, data = await call_tool(PEOPLE, f"{field} {given}", "update_record", **arguments)
    assert not result.ok and "?" in result.text and data == PEOPLE


async def test_double_quotes_store_text_in_a_number_column(call_tool):
    _, data = await call_tool(PEOPLE, 'score "12k"', "update_record", name="Ann", field="score", value="12k")
    assert data == PEOPLE.replace(b"80", b"12k")


@pytest.mark.parametrize(
    ("field", "value", "old", "new"),
    [
        ("cost", "2.10", b"1.50", b"2.10"),
        ("cost", "00420", b"1.50", b"1.50"),
        ("tags", "salt and pepper, B-", b'"old"', b'"salt and pepper", "B-"'),
        ("sold", "yes", b"false", b"true"),
        ("sold", "maybe", b"false", b"false"),
    ],
)
async def test_json_values(call_tool, field, value, old, new):
    result, data = await call_tool(
        ITEMS, f"{field} {value}", "update_record", name="axe", field=field, value=value
    )
    assert data == ITEMS.replace(old, new) and result.ok == (old != new)


async def test_a_guessed_encoding_rejects_a_new_character_until_it_is_set(call_tool, project_root):
    original = "name,city\nAnn,München\nBo,Zürich\n".encode("cp1252")
    result, data = await call_tool(
        original, "city Tromsø", "update_record", name="Ann", field="city", value="Tromsø"
    )
    assert "only a guess" in result.text and data == original
    save_encoding(project_root, "data.csv", "cp1252")
    _, data = await call_tool(
        original, "city Tromsø", "update_record", name="Ann", field="city", value="Tromsø"
    )
    assert data == original.replace(b"M\xfcnchen", b"Troms\xf8")


async def test_the_builder_keeps_json_digits_between_turns(services, project_root, fake_ollama):
    (project_root / "data.json").write_bytes(ITEMS)
    conversation = await services.open_conversation(assistant)
    fake_ollama.queue_replies(
        make_tool_call_reply("new_record", name="bow"),
        make_tool_call_reply("set_field", field="cost", words="2.10"),
        make_text_reply("OK"),
    )
    await conversation.send("Add a bow for 2.10")
    await conversation.aclose()
    conversation = await services.open_conversation(assistant, conversation.id)
    fake_ollama.queue_replies(make_tool_call_reply("save_record"), make_text_reply("OK"))
    await conversation.send("Save")
    assert b',\r\n  {"name": "bow", "cost": 2.10}\r\n]' in conversation.workspace.read("data.json").data


def test_a_unit_on_one_value_is_not_the_columns_unit():
    sheet = CsvTable("a.csv", "name,views\na,12k\nb,300\nc,400\n")
    assert sheet.columns["views"].parse_number("12k") is None and parse_value(sheet, "views", "5") == "5"
    with pytest.raises(DeskmateError, match="does not fit"):
        parse_value(CsvTable("a.csv", "name,views\na,12k\nb,3k\n"), "views", "12000")


@seeded
@given(st.text("0012.k%-+B ", min_size=1, max_size=6).map(str.strip).filter(bool))
def test_any_value_is_stored_verbatim_or_rejected(text):
    sheet = CsvTable("a.csv", "name,grade,score\nAnn,B,1.5\nBo,B,20\n")
    assert (
        CsvTable("a.csv", sheet.render_update(0, "grade", parse_value(sheet, "grade", text))).records[0][
            "grade"
        ]
        == text
    )
    try:
        stored = parse_value(sheet, "score", text)
    except DeskmateError:
        return
    assert stored == text or Decimal(stored) == Decimal(text.replace(" ", ""))


@seeded
@given(
    st.decimals(-(10**30), 10**30, places=2),
    st.sampled_from(["1.50", "1,50", "$1,001.50", "1.001,50 €", "1.50 kg"]),
)
def test_conversion_and_addition_keep_every_digit(number, example):
    sheet = CsvTable("a.csv", f"name;price\nBolt;{example}\n")
    column, text = sheet.columns["price"], f"{number:f}"
    assert column.parse_number(parse_value(sheet, "price", text)) == number
    assert column.parse_number(adjust_value(sheet, 0, "price", text, True)) - number == column.parse_number(
        example
    )
    table = JsonTable("a.json", '[{"name": "Bolt", "price": 1}]')
    assert table.render_update(0, "price", parse_value(table, "price", text)).endswith(f"{text}}}]")


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=4),
    lambda children: (
        st.lists(children, max_size=3) | st.dictionaries(st.text(max_size=3), children, max_size=3)
    ),
    max_leaves=8,
)


@seeded
@given(json_values, st.sampled_from(["", "  "]))
def test_json_round_trip(value, indent):
    text = json.dumps(value, indent=indent or None, ensure_ascii=False)
    assert dump_json(DECODER.decode(text), indent=indent) == text
