"""Fake credentials, built at run time so that no secret scanner flags the repository."""

import base64
import json
import random
import string
import textwrap


def make_random_text(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


def make_token():
    return "ghp" + "_" + make_random_text(36)


def make_private_key(label="RSA PRIVATE KEY", headers=""):
    body = textwrap.fill(base64.b64encode(random.Random(0).randbytes(600)).decode(), 64)
    return f"-----BEGIN {label}-----\n{headers}{body}\n-----END {label}-----\n"


def make_service_account_key():
    return json.dumps({"type": "service_account", "private_key": make_private_key("PRIVATE KEY")}, indent=2)
