"""Reduce a JSON Schema to the subset that Ollama accepts for a tool's parameters."""

from functools import reduce
from typing import Any
from urllib.parse import unquote

lazy from jsonpointer import JsonPointerException, resolve_pointer

from deskmate.errors import DeskmateError
from deskmate.llm.deltas import Json

# A value of another type under one of these keys makes Ollama reject the whole chat request.
_KEY_TYPES: dict[str, type | tuple[type, ...]] = {"type": (str, list), "description": str, "enum": list}
# Inlining references can grow a schema exponentially.
_MAX_NODES = 5000


def flatten_schema(schema: Json) -> Json:
    """Inline `$ref`, merge `allOf`, rename `oneOf` to `anyOf`, and drop every key that Ollama would lose."""
    node_count = 0

    def flatten(node: Any, ancestors: tuple[str, ...]) -> Json:
        nonlocal node_count
        if (node_count := node_count + 1) > _MAX_NODES:
            raise DeskmateError(f"The schema expands to more than {_MAX_NODES:,} nodes.")
        if not isinstance(node, dict):
            return {}
        flat = {key: node[key] for key, kind in _KEY_TYPES.items() if isinstance(node.get(key), kind)}
        if isinstance(flat.get("type"), list) and not all(isinstance(name, str) for name in flat["type"]):
            del flat["type"]
        if "const" in node:
            flat["enum"] = [node["const"]]
        if "items" in node:
            flat["items"] = flatten(node["items"], ancestors)
        required = [name for name in _get_list(node, "required") if isinstance(name, str)]
        if isinstance(properties := node.get("properties"), dict):
            flat["properties"] = {name: flatten(value, ancestors) for name, value in properties.items()}
            # Draft 3 marks a required property on the property itself.
            required += [
                n for n, v in properties.items() if isinstance(v, dict) and v.get("required") is True
            ]
        if required:
            flat["required"] = list(dict.fromkeys(required))
        bases = [flatten(member, ancestors) for member in _get_list(node, "allOf")]
        if isinstance(reference := node.get("$ref"), str) and reference not in ancestors:
            target = flatten(_resolve_reference(schema, reference), (*ancestors, reference))
            if node is not schema:
                target.pop("description", None)  # a class's docstring would be repeated at each use
            bases.append(target)
        alternatives = [*_get_list(node, "anyOf"), *_get_list(node, "oneOf")]
        choices = [flatten(choice, ancestors) for choice in alternatives if choice != {"type": "null"}]
        if choices:
            bases.append(choices[0] if len(choices) == 1 else {"anyOf": choices})
        return reduce(_merge_schemas, [*bases, flat])

    return flatten(schema, ())


def flatten_parameters(schema: object) -> Json:
    """Flatten a tool's input schema. Ollama reads only `properties` and `required` at the top level."""
    if not isinstance(schema, dict):
        raise DeskmateError("The schema is not a JSON object.")
    flat = flatten_schema(schema)
    return {"type": "object", "properties": {}} | _merge_alternatives(flat) | {"type": "object"}


def _merge_alternatives(schema: Json) -> Json:
    """Offer the properties of every alternative, and require those that all of them require."""
    choices = [_merge_alternatives(choice) for choice in schema.pop("anyOf", ())]
    if not choices:
        return schema
    variants: dict[str, list[Json]] = {}
    for choice in choices:
        for name, value in choice.get("properties", {}).items():
            if value not in variants.setdefault(name, []):
                variants[name].append(value)
    properties = {
        name: values[0] if len(values) == 1 else {"anyOf": values} for name, values in variants.items()
    }
    required = [n for n in choices[0].get("required", ()) if all(n in c.get("required", ()) for c in choices)]
    return _merge_schemas({"properties": properties} | ({"required": required} if required else {}), schema)


def _merge_schemas(base: Json, override: Json) -> Json:
    merged = base | override
    if "properties" in base and "properties" in override:
        merged["properties"] = base["properties"] | {
            name: _merge_schemas(base["properties"].get(name, {}), value)
            for name, value in override["properties"].items()
        }
    if "required" in base and "required" in override:
        merged["required"] = list(dict.fromkeys(base["required"] + override["required"]))
    return merged


def _resolve_reference(schema: Json, reference: str) -> Any:
    """Return None, which flattens to "any value", for a dangling or external reference."""
    try:
        return resolve_pointer(schema, unquote(reference[1:])) if reference.startswith("#/") else None
    except JsonPointerException:
        return None


def _get_list(node: Json, key: str) -> list[Any]:
    return value if isinstance(value := node.get(key), list) else []
