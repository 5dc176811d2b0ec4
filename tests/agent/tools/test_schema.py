import random

import pytest

from deskmate.agent.tools.schema import flatten_parameters

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"oneOf": [STRING, INTEGER]}, {"anyOf": [STRING, INTEGER]}),
        ({"oneOf": [STRING, {"type": "null"}]}, STRING),
        ({"allOf": [{"$ref": "#/definitions/a~1b"}], "description": "D"}, INTEGER | {"description": "D"}),
        ({"$ref": "#/properties/other"}, STRING),
        ({"$ref": "#/definitions/list"}, {"type": "array", "items": {}}),
        ({"$ref": "#/missing"}, {}),
        (
            {"allOf": [{"properties": {"a": STRING}, "required": ["a"]}, {"properties": {"b": INTEGER}}]},
            {"properties": {"a": STRING, "b": INTEGER}, "required": ["a"]},
        ),
        (
            {"properties": {"a": STRING | {"required": True}}},
            {"properties": {"a": STRING}, "required": ["a"]},
        ),
    ],
)
def test_property_schemas_are_flattened(schema, expected):
    definitions = {"a/b": INTEGER, "list": {"type": "array", "items": {"$ref": "#/definitions/list"}}}
    flat = flatten_parameters({"properties": {"x": schema, "other": STRING}, "definitions": definitions})
    assert flat["properties"]["x"] == expected


def test_top_level_alternatives_become_properties():
    choices = [{"properties": {"kind": {"const": n}, n: STRING}, "required": ["kind", n]} for n in "ab"]
    assert flatten_parameters({"oneOf": choices}) == {
        "type": "object",
        "properties": {"kind": {"anyOf": [{"enum": ["a"]}, {"enum": ["b"]}]}, "a": STRING, "b": STRING},
        "required": ["kind"],
    }


def assert_ollama_can_decode(schema):
    """The field types of ToolProperty in Ollama's api/types.go."""
    types = schema.get("type", [])
    assert isinstance(schema.get("description", ""), str) and isinstance(schema.get("enum", []), list)
    for names in ([types] if isinstance(types, str) else types, schema.get("required", [])):
        assert isinstance(names, list) and all(isinstance(name, str) for name in names)
    for child in (*schema.get("properties", {}).values(), *schema.get("anyOf", [])):
        assert_ollama_can_decode(child)


def test_any_json_flattens_to_a_schema_that_ollama_can_decode():
    rng = random.Random(0)
    keys = [
        "type",
        "description",
        "enum",
        "items",
        "anyOf",
        "oneOf",
        "allOf",
        "properties",
        "required",
        "$ref",
    ]

    def generate_value(depth):
        match rng.randrange(4) if depth else 0:
            case 0:
                return rng.choice(
                    [None, True, 1, "string", "#", "#/properties", "#/anyOf/0", "#/~", "#/enum/-"]
                )
            case 1:
                return [generate_value(depth - 1) for _ in range(2)]
        return {key: generate_value(depth - 1) for key in rng.sample(keys, 3)}

    for _ in range(2000):
        assert_ollama_can_decode(flatten_parameters({key: generate_value(4) for key in rng.sample(keys, 5)}))
