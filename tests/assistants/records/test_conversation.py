import json

import pytest

from deskmate import RecordCard
from deskmate.assistants.records.assistant import assistant
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.turns import get_prompt_text, get_results

STOCK = (
    "Armoury, März;;;;\r\n\r\nname;type;damage;price;qty\r\n"
    'Longsword;weapon;1d8;15,00;4\r\n"Dagger";weapon;1d4;2,50;12\r\n'
    "Größere Axt;weapon;1d12+1;30,00;2\r\nHealing potion;potion;;50,00;7\r\nSleep potion;potion;;8,75;3\r\n"
)


@pytest.fixture
async def shop(services, project_root):
    (project_root / "stock.csv").write_bytes(STOCK.encode("cp1252"))
    return await services.open_conversation(assistant)


@pytest.fixture
def use(shop, fake_ollama):
    """A native turn with one call, and the replies to the focused prompts that it makes."""

    async def turn(text, tool, *replies, **arguments):
        fake_ollama.queue_replies(
            make_tool_call_reply(tool, **arguments),
            *(make_text_reply(json.dumps(r)) for r in replies),
            make_text_reply("Over."),
        )
        assert (await shop.send(text)).text == "Over."
        return get_results(shop)[-1]

    return turn


def read_pending(conversation, path="stock.csv"):
    return conversation.workspace.read(path).data.decode("cp1252")


def get_names(result):
    card = result.card
    return [card.title] if isinstance(card, RecordCard) else [row[0] for row in card.rows]


def make_filter_reply(*filters):
    return [dict(zip(("field", "test", "value"), each, strict=True)) for each in filters]


async def test_an_exact_name_needs_no_model(use):
    assert (await use("Show daggers", "find_records", query="daggers")).card.fields["price"] == "2,50"


@pytest.mark.parametrize(
    ("query", "filters", "found"),
    [
        ("weapons under 20", [("price", "under", "20")], ["Longsword", "Dagger"]),
        ("the cheapest potion", [("price", "lowest", ""), ("type", "is", "potion")], ["Sleep potion"]),
        ("healing over 8.5", [("price", "over", "8.5"), ("qty", "under", "2")], ["Healing potion"]),
        ("weapons over 100", [("price", "over", "100")], []),
        ("longswrd", [("type", "is", "potion")], ["Longsword"]),
    ],
)
async def test_filters_must_occur_in_the_request(use, query, filters, found):
    assert get_names(await use(query, "find_records", make_filter_reply(*filters), query=query)) == found


async def test_semantic_search(use, fake_ollama):
    fake_ollama.add_model("embed", capabilities=["embedding"])
    fake_ollama.embedder = lambda text: [1.0, 0.0] if "Healing" in text or "wound" in text else [0.0, 1.0]
    assert get_names(await use("For wounds?", "find_records", [], query="for wounds")) == ["Healing potion"]


async def test_changes_are_proposals_that_keep_every_other_byte(use, shop, project_root):
    await use("Change", "update_record", name="dagger", field="Price", value="3.2")
    await use("Sold", "update_record", "qty", name="Longsword", field="stock", value="3", how="subtract")
    await use("Delete", "delete_record", name="sleep potion")
    assert (project_root / "stock.csv").read_bytes() == STOCK.encode("cp1252")
    await shop.accept(shop.workspace.revision)
    wanted = (
        STOCK.replace("2,50", "3,20").replace("00;4", "00;1").replace("Sleep potion;potion;;8,75;3\r\n", "")
    )
    assert (project_root / "stock.csv").read_bytes() == wanted.encode("cp1252")


async def test_an_ambiguous_request_changes_nothing(use, shop):
    assert "Healing potion, Sleep potion" in (await use("Go", "delete_record", name="potion")).text
    assert "ambiguous" in (await use("Go", "update_record", name="Dagger", field="price", value="1.200")).text
    assert not (await use("3 more daggers", "update_record", name="", field="qty", value="3", how="add")).ok
    assert not shop.workspace.revision


async def test_it_asks_which_file_and_remembers(use, shop, project_root):
    (project_root / "food.json").write_text('[{"name": "pie"}]')
    assert "Which file" in (await use("List", "find_records", query="")).text
    assert get_names(await use("List food.json", "find_records", query="")) == ["pie"]
    assert shop.state == {"file": "food.json"}


async def test_the_builder_in_the_native_dialect(use, shop, fake_ollama):
    await use("Add a mace", "new_record", name="Mace")
    assert "damage (such as 1d8" in get_prompt_text(fake_ollama.requests[-1])
    await use("Two dice", "set_field", "2d6", field="damage", words="two six-sided dice")
    await use("Save", "save_record")
    assert read_pending(shop) == STOCK + "Mace;;2d6;;\r\n" and not shop.frames


async def test_the_builder_in_the_guided_dialect(shop, guided):
    stated = {"type": "", "damage": "1d8", "price": "12.5", "qty": "12.5"}
    asked = await guided(shop, "Add a Mace, price 12.5", ["new_record"], {"name": "Mace"}, stated)
    assert asked.startswith('"12.5" is written as 12,50. What is its type (such as weapon or potion)?')
    await guided(shop, "It's a Weapon", {"kind": "answer", "value": "weapon"})
    asked = await guided(shop, "two dice", {"kind": "answer", "value": "two dice"}, "2d6")
    assert asked.startswith('"two dice" is written as 2d6.')
    asked = await guided(shop, "12k", {"kind": "answer", "value": "12"})
    assert "does not fit" in asked and "What is its qty" in asked
    assert await guided(shop, "3") == "Proposed Mace as a new record in stock.csv."
    assert read_pending(shop) == STOCK + "Mace;Weapon;2d6;12,50;3\r\n" and not shop.frames


async def test_cancelling_the_builder(shop, guided):
    await guided(shop, "A new one", ["new_record"], {}, {})
    assert "already has" in await guided(shop, "Dagger", {"kind": "answer", "value": "Dagger"})
    await guided(shop, "Cancel")
    assert not shop.frames and not shop.workspace.revision


async def test_import_converts_values_and_reports_omitted_fields(use, shop, project_root):
    extra = [{"title": "Bow", "Price": 7.5, "colour": "red"}, {"title": "dagger", "Price": 1}]
    (project_root / "extra.json").write_text(json.dumps(extra))
    result = await use("Import extra.json", "import_records", path="extra.json")
    assert "not changed: dagger" in result.text and "colour" in result.text
    assert read_pending(shop) == STOCK + "Bow;;;7,50;\r\n"


async def test_a_package_takes_the_last_selection(shop, guided):
    await guided(shop, "Show potions", ["find_records"], {"query": "potions"}, [])
    assert "package of 2" in await guided(shop, "Package these", ["package_records"], {})
    await guided(shop, "Call it First Aid", {"kind": "answer", "value": "first aid"})
    await guided(shop, "For bad days", {"kind": "answer", "value": "made up"})
    package = json.loads(read_pending(shop, "packages/first-aid.json"))
    assert (package["name"], package["description"]) == ("First Aid", "For bad days")
    assert [record["price"] for record in package["records"]] == [50, 8.75]


async def test_an_ignored_file_can_be_named_and_imports_get_free_ids(use, shop, project_root):
    (project_root / ".gitignore").write_text("parts.csv\n")
    (project_root / "parts.csv").write_text("id,name,kg\n1,Bolt,2\n7,Nut,lots\n3,Cog,5\n")
    found = await use(
        "Over 3 kg in parts.csv", "find_records", make_filter_reply(("kg", "over", "3")), query="over 3 kg"
    )
    assert get_names(found) == ["Cog"] and "such as lots" in found.text
    (project_root / "more.csv").write_text("id;name;kg\n1;Pin;0,5\n")
    await use("Import more.csv", "import_records", path="more.csv")
    assert read_pending(shop, "parts.csv").endswith("\n8,Pin,0.5\n")


async def test_the_update_mode_of_a_number_is_classified(use):
    sold = await use(
        "We sold 2 daggers", "update_record", "qty", "fewer", name="dagger", field="quantity", value="2"
    )
    assert "from 12 to 10" in sold.text


async def test_import_and_package_keep_digits(use, shop, project_root):
    (project_root / "apps.json").write_text('[{"name": "a", "version": 1.5, "zip": "10115"}]')
    (project_root / "new.csv").write_text("name,version,zip,zip code\nb,2.10,00420,x\n")
    await use("Open", "open_file", path="apps.json")
    assert "zip code" in (await use("Import", "import_records", path="new.csv")).text
    assert '{"name": "b", "version": 2.10, "zip": "00420"}' in read_pending(shop, "apps.json")
    await use("Package", "package_records", query="b")
    await use("Save", "save_package", name="p", description="")
    assert '"version": 2.10,' in read_pending(shop, "packages/p.json")


async def test_semantic_search_ranks_every_record(use, project_root, fake_ollama):
    (project_root / "stock.csv").write_text(
        "name\n" + "".join(f"rope {n}\n" for n in range(320)) + "bandage\n"
    )
    fake_ollama.add_model("embed", capabilities=["embedding"])
    fake_ollama.embedder = lambda text: [0.0, 1.0] if "rope" in text else [1.0, 0.0]
    assert get_names(await use("For wounds?", "find_records", query="for wounds")) == ["bandage"]


async def test_a_filter_distinguishes_b_from_b_minus(use, project_root):
    (project_root / "stock.csv").write_text("name,grade\nAnn,B\nBo,B-\nCy,B\nDi,B-\n")
    assert get_names(
        await use("Grade B-", "find_records", make_filter_reply(("grade", "is", "B-")), query="B-")
    ) == [
        "Bo",
        "Di",
    ]
