import csv
import io
import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deskmate import DeskmateError
from deskmate.assistants.records.csv_table import CsvTable
from deskmate.assistants.records.json_table import JsonTable

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
words = st.text('ab ,;"\r\né{}[]:\\', min_size=1, max_size=6).map(lambda text: f"x{text}y")


def parse_prices(table):
    return [table.columns["price"].parse_number(record["price"]) for record in table.records]


@pytest.mark.parametrize(
    ("text", "new_row"),
    [
        ("name,price\nBolt,1.50\nNut,1200.00\n", "Pin,2.50"),
        ("name;price\nBolt;1,50\nNut;1.200,00", "Pin;2,50"),
        ("Stock, March\n\nname\tprice\nBolt\t1,5\nNut\t1 200\n\n", "Pin\t2,5"),
        ("Stock;;\n;;\nname;price;\nBolt;1,50 €;\n;;\nNut;1200,00 €;\nTotal;1201,50 €;\n", "Pin;2,50 €;"),
        ('sep=,\n"name","price"\n"Bolt","$1.50"\n"Nut","$1,200.00"\n', '"Pin","$2.50"'),
        ('Exported:,2024-05-01\nname,price\nBolt,"1,5"\nNut,1200\n\nChecked by Ann\n', 'Pin,"2,5"'),
        ("name, price\nBolt, 1.5\nname, price\nNut, 1200\n", "Pin, 2.5"),
        ("name,price\n,EUR\nBolt,1.5\nNut,1200\n", "Pin,2.5"),
        ("Stock, March;\nname;price\nBolt;1,5\nNut;1200,0\n", "Pin;2,5"),
        ("|name|price\n|Bolt|1.5\n|Nut|1200\n", "|Pin|2.5"),
    ],
)
def test_csv_dialects_parse_equally_and_a_new_row_keeps_the_style(text, new_row):
    sheet = CsvTable("a.csv", text)
    assert [sheet.get_name(0), sheet.get_name(1)] == ["Bolt", "Nut"] and parse_prices(sheet) == [1.5, 1200]
    price = sheet.columns["price"].format_number(Decimal("2.5"), False)
    added = sheet.render_insert([{"name": "Pin", "price": price}])
    assert added.replace(f"\n{new_row}", "") == text != added
    assert parse_prices(grown := CsvTable("a.csv", added)) == [1.5, 1200, 2.5]
    assert grown.render_delete(2) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("Bolt,1.5\nNut,2\n", "no header"),
        ('name,price\n"Bolt,1\nNut,2\n', "line 2: a quotation mark"),
        ("name,price\nBolt,1\nNut,2,5\nPin,3\n", "line 3 has more cells"),
        ("name,price\nBolt,1,5\nNut,2,5\n", "line 2 has more cells"),
        ("name;price\nBolt;1.200\nNut;3\n", "1.200 in price is ambiguous"),
        ('name,price\nBolt,"1,200"\n', "1,200 in price is ambiguous"),
    ],
)
def test_an_ambiguous_csv_file_raises_with_the_cause(text, message):
    with pytest.raises(DeskmateError, match=message):
        parse_prices(CsvTable("a.csv", text))


def test_fullwidth_digits_and_a_trailing_minus():
    assert parse_prices(CsvTable("a.csv", "name,price\nBolt,\uff11\uff0e\uff15\nNut,0.75-\nPin,2\n")) == [
        1.5,
        -0.75,
        2,
    ]


def test_other_values_disambiguate_decimal_marks_and_dates():
    assert parse_prices(CsvTable("a.csv", "name;kg;price\nBolt;0,5;1.200\n")) == [1200]
    days = "name,day\nBolt,01/02/2024\n"
    assert (
        CsvTable("a.csv", f"{days}Nut,13/02/2024").columns["day"].to_json_value("01/02/2024") == "2024-02-01"
    )
    for text in (days, "name,day\nNut,03/03/2024\nBolt,01/02/2024\n"):
        with pytest.raises(DeskmateError, match="ambiguous"):
            CsvTable("a.csv", text).columns["day"].to_json_value("01/02/2024")


@pytest.mark.parametrize(
    "text", ["=A1", "+C3", "-B2*2", "@SUM(A1)", "-2+3", "+1 axe", "-1*A", "+1-555-0100", "\uff1dA1", "'=A1"]
)
def test_a_formula_stays_text(text):
    sheet = CsvTable("a.csv", "name,price\nBolt,1\n")
    for saved in (sheet.render_update(0, "name", text), sheet.render_insert([{"name": text, "price": "2"}])):
        assert f"\n'{text}," in saved and CsvTable("a.csv", saved).records[-1]["name"] == text


def test_a_negative_number_is_not_escaped():
    sheet = CsvTable("a.csv", "name,price,mass\nBolt,1,2 kg\n")
    assert sheet.render_insert([{"name": "Nut", "price": "-1.5", "mass": "-3 kg"}]).endswith(
        "\nNut,-1.5,-3 kg\n"
    )


def test_a_record_is_not_hidden_as_a_total():
    assert len(CsvTable("a.csv", "name,type,price\nShell,fuel,1\nTotal,fuel,2\n").records) == 2
    assert CsvTable("a.csv", "name,price\r\nShell,1\r\nTotal,1\r\n").skipped_lines == [3]
    with pytest.raises(DeskmateError, match="read as a header, a total"):
        CsvTable("a.csv", "name,price\nShell,1\n").render_insert([{"name": "Total", "price": "2"}])


@seeded
@given(
    st.lists(st.tuples(words, words), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    words,
)
def test_csv_table_agrees_with_the_csv_module(rows, separator, terminator, quoting, value):
    def dump(rows):
        output = io.StringIO(newline="")
        writer = csv.writer(output, delimiter=separator, quoting=quoting, lineterminator=terminator)
        writer.writerows([("name", "note"), *rows])
        return output.getvalue()

    sheet = CsvTable("a.csv", dump(rows))
    assert [tuple(record.values()) for record in sheet.records] == rows
    assert sheet.render_update(0, "note", value) == dump([(rows[0][0], value), *rows[1:]])
    assert sheet.render_insert([{"name": value, "note": value}]) == dump([*rows, (value, value)])
    assert sheet.render_delete(0) == dump(rows[1:]) and sheet.render_delete(len(rows) - 1) == dump(rows[:-1])


@seeded
@given(st.lists(words, min_size=1, max_size=4), st.sampled_from([None, 2, "\t"]), words)
def test_json_changes_preserve_formatting(names, indent, value):
    def dump(records):
        return json.dumps({"version": 1, "items": records}, indent=indent, ensure_ascii=False)

    records = [{"name": name, "n": 1} for name in names]
    table, new = JsonTable("a.json", dump(records)), {"name": value, "n": 2}
    assert table.render_insert([new]) == dump([*records, new])
    assert table.render_update(0, "tag", value) == dump([records[0] | {"tag": value}, *records[1:]])
    assert table.render_delete(0) == dump(records[1:]) and table.render_delete(len(names) - 1) == dump(
        records[:-1]
    )


def test_json_by_name_and_with_several_lists():
    table = JsonTable("a.json", '{"axe": {"cost": 1.50}, "bow": {"cost": 2}}')
    assert table.render_update(1, "name", "sling") == '{"axe": {"cost": 1.50}, "sling": {"cost": 2}}'
    assert table.render_insert([{"name": "net", "cost": 3}]).endswith('2}, "net": {"cost": 3}}')
    with pytest.raises(DeskmateError, match="already has"):
        table.render_update(1, "name", "axe")
    two = '{"arms": [{"name": "axe"}], "food": [{"name": "pie"}]}'
    with pytest.raises(DeskmateError, match=r"a\.json#arms, a\.json#food"):
        JsonTable("a.json", two)
    assert JsonTable("a.json", two, "food").get_name(0) == "pie"
