from typing import Any

RETRIED = [500, 502]


def connect(
    host: Any = None,
    port: int = 80,
):
    return host, port


def get_port(secure):
    return 8443 if secure else 80
