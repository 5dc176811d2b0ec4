"""A tool is a typed function: its signature is the schema, and its docstring is the description."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any, Literal, get_type_hints, overload

lazy from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
lazy from pydantic_core import to_jsonable_python

from deskmate.agent.tools.schema import flatten_schema
from deskmate.agent.transcript.cards import Card
from deskmate.errors import DeskmateError
from deskmate.llm.deltas import Json


class InvalidToolCallError(DeskmateError):
    """The call names an unknown tool or has invalid arguments."""


@dataclass(frozen=True)
class Result:
    """A tool's result. The app draws `card`, which the model does not receive."""

    text: str
    card: Card | None = None
    ok: bool = True
    _: KW_ONLY
    is_error: bool = False  # the call failed, and `text` is the error message
    model_suffix: str = ""  # for the model only, such as an instruction

    @staticmethod
    def from_error(message: str, card: Card | None = None) -> Result:
        return Result(message, card, ok=False, is_error=True)

    @property
    def model_text(self) -> str:
        return f"{'Error: ' if self.is_error else ''}{self.text}{self.model_suffix}"


class Injectable:
    """A tool parameter annotated with a subclass is supplied by the app, and is not in the schema."""


class Tool:
    """Unless it is `read_only`, each call waits for the user's approval."""

    origin: Literal["tool", "server"] = "tool"

    def __init__(self, function: Callable[..., Any], read_only: bool = False, unlisted: Sequence[str] = ()):
        """The parameters in `unlisted` are accepted, but omitted from the schema to save tokens."""
        self._unlisted = unlisted
        self.function = function
        self.read_only = read_only
        self.name: str = function.__name__
        summary, _, self._argument_docs = (inspect.getdoc(function) or "").partition("Args:")
        self.description = " ".join(summary.split()) or self.name.replace("_", " ")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def is_builtin(self) -> bool:
        return (self.function.__module__ or "").startswith("deskmate.agent.")

    @cached_property
    def parameters(self) -> Json:
        schema = self._argument_model.model_json_schema()
        flat = flatten_schema(schema)
        for name in self._unlisted:
            del flat["properties"][name]
        for name, description in re.findall(
            r"^\s*(\w+)(?: \(.*?\))?: (.+)", self._argument_docs, re.MULTILINE
        ):
            if name in flat["properties"]:
                flat["properties"][name]["description"] = description
        return flat

    @property
    def schema(self) -> Json:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    @property
    def usage(self) -> str:
        """The template of a valid call, for error messages."""
        required = self.parameters.get("required", ())
        parts = [
            f'"{name}": <{"|".join(map(str, schema.get("enum", ()))) or schema.get("type", "value")}'
            + (">" if name in required else ", optional>")
            for name, schema in self.parameters.get("properties", {}).items()
        ]
        return f"Call {self.name} with {{{', '.join(parts)}}}."

    def validate_arguments(self, arguments: Json) -> Json:
        """Return `arguments` converted to the function's parameter types. Raises InvalidToolCallError."""
        try:
            validated = self._argument_model.model_validate(arguments)
        except ValidationError as error:
            raise InvalidToolCallError(
                f"Wrong arguments ({format_validation_error(error)}). {self.usage}"
            ) from None
        return {name: getattr(validated, f"given_{name}") for name in arguments}

    async def run(self, contexts: Sequence[Injectable], arguments: Json) -> Result:
        contexts_by_type = {type(context): context for context in contexts}
        arguments = arguments | {name: contexts_by_type[self._hints[name]] for name in self._context_names}
        if inspect.iscoroutinefunction(self.function):
            return _convert_to_result(await self.function(**arguments))
        return _convert_to_result(await asyncio.to_thread(partial(self.function, **arguments)))

    @cached_property
    def _hints(self) -> Json:
        return get_type_hints(self.function, include_extras=True)

    @cached_property
    def _context_names(self) -> list[str]:
        return [name for name, hint in self._hints.items() if hint in Injectable.__subclasses__()]

    @cached_property
    def _argument_model(self) -> type[BaseModel]:
        # Aliases allow parameter names that pydantic reserves.
        fields: Json = {
            f"given_{name}": (
                self._hints.get(name, Any),
                Field(... if parameter.default is parameter.empty else None, alias=name),
            )
            for name, parameter in inspect.signature(self.function).parameters.items()
            if name not in self._context_names
            and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        }
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        return create_model(self.name, __config__=config, **fields)


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(*, read_only: bool) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, *, read_only: bool = False) -> Any:
    """`@tool(read_only=True)` declares that it changes nothing that the user cannot review or undo."""
    return Tool(function) if function else partial(Tool, read_only=read_only)


def format_validation_error(error: ValidationError) -> str:
    messages = {"missing": "missing", "extra_forbidden": "no such field"}
    return "; ".join(
        f"{'/'.join(map(str, detail['loc'])) or 'value'}: {messages.get(detail['type'], detail['msg'])}"
        for detail in error.errors()[:5]
    )


def _convert_to_result(value: object) -> Result:
    if isinstance(value, Result):
        return value
    if isinstance(value, Card):
        return Result(f"The {value.kind} is shown to the user.", value)
    if value is None or isinstance(value, str):
        return Result(value or "Done.")
    return Result(json.dumps(to_jsonable_python(value, fallback=str), ensure_ascii=False))
