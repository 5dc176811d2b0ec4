"""Errors of model servers and model sources."""

import re
import shlex
from collections.abc import Callable
from typing import Literal

from deskmate.errors import DeskmateError
from deskmate.llm.deltas import Usage


class ModelError(DeskmateError):
    """A request to a model server or a model source failed."""


class ServerConnectionError(ModelError):
    """The server does not respond."""


class OllamaNotInstalledError(ServerConnectionError):
    """No server responds at the default address, and no Ollama executable was found."""


class AuthenticationError(ModelError):
    """The server or its proxy responded with 401 or 403."""


class GenerationError(ModelError):
    """The server reported an error that is not an overflow, a lack of memory or a crash."""


class InvalidFormatError(ModelError, ValueError):
    """The reply does not match the requested JSON schema."""


class NotFoundError(ModelError):
    """The server responded with 404."""


class ModelNotFoundError(NotFoundError):
    """The model is not installed."""


class SourceUnavailableError(ModelError):
    """A source does not have the model, or cannot be reached."""


class ToolsUnsupportedError(ModelError):
    """Tools were offered to a model that cannot call them."""


class ContextOverflowError(ModelError):
    """The request does not fit the context window. Shorten it and send it again."""


class UnknownContextSizeError(ModelError):
    """Neither the server nor the model's options give a context size."""

    def __init__(self, model_name: str) -> None:
        super().__init__(
            f"The server does not report the context size of {model_name}. Set it in the model manager, "
            f"or with `deskmate setup --model {shlex.quote(model_name)} --context-size TOKENS`."
        )
        self.model_name = model_name


class MalformedToolCallError(ModelError):
    """The model's tool call could not be parsed. A retry may succeed."""


type TruncationReason = Literal["dropped", "limit", "window", "thinking"]

_TRUNCATION_MESSAGES: dict[TruncationReason, str] = {
    "dropped": "The reply broke off before its end, so nothing in it was used. Try again.",
    "limit": "The reply reached its length limit, so nothing in it was used. Ask for a smaller step.",
    "window": "The reply filled the model's context window, so nothing in it was used. "
    "Ask for a smaller step, or raise the model's context size.",
    "thinking": "The model exceeded its thinking limit and did not answer when required to. "
    "Raise the limit in the model's options, or choose another model.",
}
_PARSER_ERROR = re.compile(r"pars(?:e|ing) tool call|tool call pars|xml syntax|\btool '.*' not found")
_OVERFLOW_ERROR = re.compile(
    r"exceed.*context|context.*(?:exceed|overflow)|(?:maximum|than the) (?:context|model) (?:length|size)"
    r"|too large to process"
)
_NO_TOOLS_ERROR = re.compile(r"does not support tools|enable-auto-tool-choice|requires --jinja")
_PERMANENT_ERROR = re.compile(
    r"runner|llama[- ]server|process (?:has|no longer)|while running the model|exit status|signal|panic|crash"
    r"|(?:cuda|rocm|metal|vulkan) error|connection re|post \"http|\bload(?:ing)?\b|schema in format"
    r"|jinja|input is not supported"
)


class TruncatedResponseError(ModelError):
    """The reply is incomplete, so none of it may be applied."""

    def __init__(self, reason: TruncationReason = "dropped", usage: Usage | None = None) -> None:
        super().__init__(_TRUNCATION_MESSAGES[reason])
        self.reason = reason
        self.usage = usage


def build_server_error(
    status: int, text: str, url: str, redact_text: Callable[[str], str] = str
) -> ModelError:
    """Classify the server's error `text` and add advice. An error inside a stream has `status` 200."""
    lowercase_text = " ".join(text.split())[:300].lower()
    text = " ".join(redact_text(text).split())[:300]
    if status in (401, 403):
        return AuthenticationError(
            f"The server at {url} refused access (HTTP {status}). Check the credentials in the address: "
            "https://USER:PASSWORD@HOST for Basic authentication, https://:TOKEN@HOST for an API key."
        )
    # This comes first because a parser error quotes the model's output, which can contain any keyword.
    if _PARSER_ERROR.search(lowercase_text):
        return MalformedToolCallError(
            f"The model wrote a tool call that the server could not read ({text}). Try again."
        )
    if _OVERFLOW_ERROR.search(lowercase_text):
        return ContextOverflowError(
            "The conversation does not fit the model's context window. "
            "Send less, start a new session, or raise the model's context size."
        )
    if _NO_TOOLS_ERROR.search(lowercase_text):
        return ToolsUnsupportedError(
            "This model cannot call tools. Use the guided dialect, or choose another model."
        )
    if status == 404 and "model" in lowercase_text:
        return ModelNotFoundError(
            f"The server says: {text}. Choose another model, or install it with `deskmate setup`."
        )
    if status == 404:
        return NotFoundError(f"The server at {url} is not a model server (404). Check the address.")
    if 300 <= status < 400:
        return ModelError(f"{url} redirects elsewhere, and Deskmate does not follow. Set the final address.")
    if re.search(r"\bmemory\b|alloc|\boom\b", lowercase_text):
        return ModelError(
            f"The server says: {text}. Close other programs, or choose a smaller model or context."
        )
    if "newer version" in lowercase_text:
        return ModelError("This model needs a newer Ollama. Update Ollama, or choose another model.")
    is_generation_error = status in (200, 500) and not _PERMANENT_ERROR.search(lowercase_text)
    error_type = GenerationError if is_generation_error else ModelError
    return error_type(f"The server says: {text or status}. Try again; if it stays, run `deskmate doctor`.")
