import pytest

from deskmate.search.tokenizer import tokenize

SHOP = {
    "shop/settings.py": (
        'CURRENCY = "EUR"\nLOW_STOCK_LEVEL = 2\n\n# How long until it goes off\nWARN_DAYS = 3\n'
    ),
    "shop/stock.py": (
        "from shop.settings import LOW_STOCK_LEVEL\n\nclass Stock:\n    def add(self, name, quantity):\n"
        "        self.items[name] += quantity\n\n    def consume(self, name, quantity):\n"
        '        if name not in self.items:\n            raise KeyError("no such item: %s!" % name)\n\n'
        "    def running_low(self):\n        return [i for i in self.items if i.quantity < LOW_STOCK_LEVEL]\n"
    ),
    "shop/prices.py": "def fmt(amount):\n    return amount\n\ndef price_with_tax(price):\n    return price\n",
    "shop/queue.py": "class Queue:\n    def consume(self):\n        pass\n",
    "web/http.js": "function parseHTTPHeaders(raw) {\n  return raw ?? [];\n}\nconst username = 'x';\n",
    "tests/test_prices.py": "def test_price_with_tax():\n    assert price_with_tax(1)  # price with tax\n",
    "docs/prices.md": "# Price with tax\n\nThe price with tax is the price plus the tax.\n",
    "config.yaml": "server:\n  port: 8080\n  name: Café Größe 数据库连接\n",
    "logo.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0",
}


@pytest.fixture(autouse=True)
def shop(write):
    write(SHOP)


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("parsing an http header", "web/http.js:parseHTTPHeaders"),
        ("parse_http_headers", "web/http.js:parseHTTPHeaders"),
        ("the user name", "web/http.js:username"),
        ("Set the low stock level to 5", "shop/settings.py:LOW_STOCK_LEVEL"),
        ("how long before it goes off?", "shop/settings.py:WARN_DAYS"),
        ("how is the price with tax worked out?", "shop/prices.py:price_with_tax"),
        ("the test of the price with tax", "tests/test_prices.py:test_price_with_tax"),
        ("In shop/prices.py, format with three decimals", "shop/prices.py:fmt"),
        ("Stock.consume should check the quantity", "shop/stock.py:Stock.consume"),
        ("Queue.consume should check the quantity", "shop/queue.py:Queue.consume"),
        ('"no such item: %s!"', "shop/stock.py:Stock.consume"),
        ("] += quantity", "shop/stock.py:Stock.add"),
        ("??", "web/http.js:parseHTTPHeaders"),
        ("curency", "shop/settings.py:CURRENCY"),
        ("curr", "shop/settings.py:CURRENCY"),
        ("8080", "config.yaml:server.port"),
        ("cafe grösse", "config.yaml:server.name"),
        ("数据库", "config.yaml:server.name"),
        ("where is the logo", "logo.png"),
    ],
)
async def test_best_hit(search, query, best):
    assert (await search(query))[0] == best


@pytest.mark.parametrize(
    "query",
    [
        'tax"',
        "tax AND",
        "NOT tax",
        "NEAR(tax",
        "path:tax*",
        "^tax -x",
        "tax'); DROP TABLE file;--",
        "tax\0\ud800",
    ],
    ids=ascii,
)
async def test_search_syntax_is_plain_text(search, query):
    assert "shop/prices.py:price_with_tax" in await search(query)


@pytest.mark.parametrize("query", ["", "  ", "zebra", "\0", "@@@", "z" * 10**6], ids=lambda q: ascii(q[:9]))
async def test_an_empty_result_is_reported(index, workspace, query):
    for results in (await index.search(query, workspace), await index.find_symbol(query, workspace)):
        assert results.as_text() == "Nothing found. Try other words, or list the files."


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"path": "docs"}, ["docs/prices.md:Price with tax"]),
        ({"path": "./docs/"}, ["docs/prices.md:Price with tax"]),
        ({"path": "doc"}, []),
        ({"path": "**/test_*.py"}, ["tests/test_prices.py:test_price_with_tax"]),
        ({"language": "Markdown"}, ["docs/prices.md:Price with tax"]),
        ({"language": "md"}, ["docs/prices.md:Price with tax"]),
        ({"kind": "section"}, ["docs/prices.md:Price with tax"]),
        ({"kind": "function", "path": "shop"}, ["shop/prices.py:price_with_tax"]),
        ({"limit": 1}, ["shop/prices.py:price_with_tax"]),
    ],
)
async def test_filters(search, filters, expected):
    assert await search("tax", **filters) == expected


async def test_a_filter_reaches_files_that_rank_low(write, search):
    write({f"many/tax{number}.py": "tax = tax + tax\n" for number in range(80)})
    assert await search("tax", path="docs") == ["docs/prices.md:Price with tax"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("consume", {"Stock.consume", "Queue.consume"}),
        ("Stock.consume()", {"Stock.consume"}),
        ("Queue::consume", {"Queue.consume"}),
        ("prices.fmt", {"fmt"}),
        ("def fmt(amount)", {"fmt"}),
        ("currency", {"CURRENCY"}),
    ],
)
async def test_find_symbol(index, workspace, name, expected):
    results = await index.find_symbol(name, workspace)
    assert results.exact
    assert {hit.qualified_name for hit in results.hits} == expected


@pytest.mark.parametrize("name", ["get_price_with_tax", "price with tax", "tax on a price"])
async def test_find_symbol_falls_back_to_search(index, workspace, name):
    results = await index.find_symbol(name, workspace)
    assert not results.exact
    assert results.hits[0].name == "price_with_tax"


async def test_completion(index):
    assert await index.wait_until_current(60)
    assert [hit.name for hit in await index.complete_symbol("LOW")] == ["LOW_STOCK_LEVEL"]
    assert [hit.qualified_name for hit in await index.complete_symbol("stock.c")] == ["Stock.consume"]
    assert await index.complete_symbol("%") == []


async def test_the_model_gets_the_lines_around_the_match(write, index, workspace):
    body = "".join(f"    step({number})\n" for number in range(100))
    write({"long.py": f"def long():\n{body}    launch_rocket()\n{body}"})
    results = await index.search("rocket", workspace)
    assert (results.hits[0].line, results.hits[0].text.count("\n")) == (102, 202)
    assert results.as_text().startswith("long.py:1-202 function long\n…\n    step(99)\n    launch_rocket()\n")
    assert len(results.as_text()) < 200


@pytest.mark.parametrize(
    "forms",
    [
        "cache caches cached caching",
        "validate validator validation",
        "entry entries",
        "db database",
        "IDs id",
    ],
)
def test_inflections_have_the_same_terms(forms):
    assert len(set(tokenize(forms).split())) == 1
