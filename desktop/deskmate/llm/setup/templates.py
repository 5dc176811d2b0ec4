"""Chat templates for imported models.

Before 0.30, Ollama cannot run the Jinja template that a model comes with. It guesses one of its own, which
offers no tools and cannot continue a prefilled reply.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from deskmate.directories import RESOURCES

_HEADER_BYTES = 32 * 2**20  # a GGUF file's metadata, vocabulary included
_GGUF_TEMPLATE = re.compile(rb"tokenizer\.chat_template\x08\0\0\0(.{8})", re.DOTALL)


def choose_template(files: Mapping[str, Path]) -> dict[str, Any] | None:
    """Return the fields for /api/create, or None if the embedded template is of an unknown family."""
    embedded = _read_embedded_template(files)
    if "<|im_start|>" in embedded and "<|im_sep|>" not in embedded:
        calls_in_json = "<tool_call>" in embedded and "<function=" not in embedded
        name, stops = "chatml-tools" if calls_in_json else "chatml", ["<|im_end|>", "<|im_start|>"]
    elif "<|start_header_id|>" in embedded:
        name, stops = "llama3", ["<|eot_id|>", "<|start_header_id|>"]
    else:
        return None
    template = (RESOURCES / "templates" / f"{name}.gotmpl").read_text(encoding="utf-8")
    return {"template": template.rstrip("\n"), "parameters": {"stop": stops}}


def _read_embedded_template(files: Mapping[str, Path]) -> str:
    if gguf := next((path for name, path in files.items() if name.endswith(".gguf")), None):
        with gguf.open("rb") as file:
            header = file.read(_HEADER_BYTES)
        match = _GGUF_TEMPLATE.search(header)
        data = header[match.end() :][: int.from_bytes(match[1], "little")] if match else b""
        return data.decode(errors="replace")
    if jinja := files.get("chat_template.jinja"):
        return jinja.read_text(encoding="utf-8", errors="replace")
    config = files.get("tokenizer_config.json")
    return str(json.loads(config.read_bytes()).get("chat_template", "")) if config else ""
