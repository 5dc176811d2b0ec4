"""A mock Hugging Face server on loopback: paginated file listings, and downloads with ranges."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

PAGE_SIZE = 2


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}  # name or name@revision -> {path: bytes}
        self.downloads = []  # (path, first byte)
        self.request_headers = []
        self.tamper = lambda data: data  # what is sent of the weights

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.server.request_headers.append(self.headers)
        url_path, _, query = self.path.partition("?")
        owner, model, _, revision, *path = unquote(url_path).removeprefix("/api/models").strip("/").split("/")
        name = f"{owner}/{model}" + ("" if revision == "main" else f"@{revision}")
        files, path = self.server.repositories.get(name), "/".join(path)
        if files is None:
            self.send_bytes(401, b"{}", headers={"X-Error-Code": "RepoNotFound"})
        elif not path:
            start = int(query.removeprefix("cursor=")) if query.startswith("cursor=") else 0
            end = start + PAGE_SIZE
            link = {"Link": f'<{self.server.url}{url_path}?cursor={end}>; rel="next"'}
            page = [_make_entry(*file) for file in files.items()][start:end]
            self.send_bytes(200, json.dumps(page).encode(), headers=link if end < len(files) else None)
        else:
            first = int(self.headers.get("Range", "bytes=0-")[6:-1])
            self.server.downloads.append((path, first))
            data = files[path][first:]
            sent = self.server.tamper(data) if path.endswith(".safetensors") else data
            self.send_bytes(206 if first else 200, sent, len(data))

    def send_bytes(self, status, data, length=None, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(length or len(data)))
        self.end_headers()
        self.wfile.write(data)


def _make_entry(path, data):
    lfs = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
    entry = {"type": "file", "path": path, "size": len(data), "oid": "0" * 40}
    return entry | ({"lfs": lfs} if len(data) > 1000 else {})


def make_safetensors_model(chat_template="<|im_start|>"):
    return {
        "config.json": b"{}",
        "tokenizer_config.json": json.dumps({"chat_template": chat_template}).encode(),
        "model.safetensors": bytes(range(256)) * 12_000,
    }


def make_gguf_model(chat_template="<|im_start|>"):
    text = chat_template.encode()
    return (
        b"GGUF...tokenizer.chat_template\x08\0\0\0" + len(text).to_bytes(8, "little") + text + b"<tool_call>"
    )
