"""Parsing of a server's address and credentials."""

import base64
import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, unquote_to_bytes, urlsplit

from deskmate.llm.errors import ModelError

_DEFAULT_PORTS = {"": 11434, "http": 80, "https": 443}  # as Ollama reads OLLAMA_HOST
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Credentials:
    """The userinfo of an address: `USER:PASSWORD` for Basic, `:TOKEN` or `TOKEN` for a bearer token."""

    userinfo: str = field(repr=False)

    def build_header(self) -> str:
        """Return the value of the Authorization header."""
        user, separator, password = self.userinfo.partition(":")
        if user and separator:
            return f"Basic {base64.b64encode(unquote_to_bytes(os.fsencode(self.userinfo))).decode()}"
        token = unquote(password or user)
        if not re.fullmatch(r"[!-~]+", token):
            raise ModelError("The bearer token in the address must be printable ASCII without spaces.")
        return f"Bearer {token}"

    def redact_text(self, text: str) -> str:
        """Remove the credentials from `text`, such as a proxy's error that quotes the request."""
        secret = self.userinfo.partition(":")[2] or self.userinfo
        for value in (self.build_header().partition(" ")[2], secret, unquote(secret)):
            text = text.replace(value, "[redacted]")
        return text


def read_credentials(host: str | None = None) -> Credentials | None:
    """Return the credentials in the address from which `resolve_url(host)` takes the URL."""
    if not (userinfo := _split_address(host)[1]):
        return None
    credentials = Credentials(userinfo)
    credentials.build_header()  # reject an invalid token before any request
    return credentials


def resolve_url(host: str | None = None) -> str:
    """Return the URL of `host`, else of OLLAMA_HOST, else Ollama's default, without credentials."""
    scheme, _, address = _split_address(host)
    display_address = f"{scheme}://{address}" if scheme else address
    if address.isdigit():
        address = f":{address}"
    elif _parse_ip(address) and ":" in address:
        address = f"[{address}]"
    try:
        parts = urlsplit(f"//{address}")
        port = parts.port or _DEFAULT_PORTS[scheme.lower()]
        name = (parts.hostname or "127.0.0.1").encode("idna").decode()
        if not re.fullmatch(r"[\w.:%-]+", name):
            raise ValueError(name)
    except ValueError, KeyError:
        raise ModelError(
            f"{display_address!r} is not an address of a server. Write it like 127.0.0.1:11434."
        ) from None
    name = _WILDCARDS.get(name, name)
    path = re.sub(r"(/v1|/api)?/*$", "", parts.path)
    return f"{scheme.lower() or 'http'}://{f'[{name}]' if ':' in name else name}:{port}{path}"


def is_loopback(url: str) -> bool:
    name = urlsplit(url).hostname or ""
    address = _parse_ip(name)
    return address.is_loopback if address else name == "localhost"


def _split_address(host: str | None) -> tuple[str, str, str]:
    """Return the scheme, the userinfo and the remainder of the address."""
    full_address = (host or os.environ.get("OLLAMA_HOST", "")).strip(" \t\r\n\"'")
    scheme = match[1] if (match := re.match(r"(\w+)://", full_address)) else ""
    userinfo, separator, address = full_address.removeprefix(f"{scheme}://").rpartition("@")
    # With a "/" before the "@", either side could be the host.
    if separator and ("/" in userinfo or not address):
        raise ModelError(
            "The server's address is invalid. Write it like https://USER:PASSWORD@HOST, "
            "with %2F for a / in the credentials and %40 for an @ in the path."
        )
    return scheme, userinfo, address


def _parse_ip(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None
