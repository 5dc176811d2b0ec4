"""A scripted Ollama: real HTTP on loopback, with bodies shaped like those of Ollama 0.24.

    with FakeOllama() as ollama:
        ollama.queue_replies(make_tool_call_reply("read_file", path="a.txt"), make_text_reply("It is empty."))

A scripted item is a `Reply` (see replies.py), or a function from the request's body to one.
"""

import hashlib
import json
import math
import re
import select
import threading
import time
import zlib
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.replies import (
    Reply,
    load_recorded_reply,
    make_endless_reply,
    make_error_reply,
    make_text_reply,
    make_tool_call_reply,
)

__all__ = [
    "FakeOllama",
    "Reply",
    "count_prompt_tokens",
    "load_recorded_reply",
    "make_endless_reply",
    "make_error_reply",
    "make_text_reply",
    "make_tool_call_reply",
]


def count_prompt_tokens(body):
    """Return the request's token count, at four characters per token."""
    return len(json.dumps([body.get("messages"), body.get("tools")], ensure_ascii=False)) // 4


def embed_words(text):
    """Return a bag-of-words unit vector."""
    vector = [0.001] * 64
    for word in re.findall(r"[a-z]+", text.lower()):
        vector[zlib.crc32(word.encode()) % 64] += 1
    length = math.hypot(*vector)
    return [value / length for value in vector]


class FakeOllama:
    def __init__(self, address="127.0.0.1", port=0, handler=None):
        self.requests = []  # chat bodies, but for warm-ups
        self.warmups = []
        self.embeds = []  # embed bodies
        self.created = []  # create bodies
        self.log = []  # (method, path, headers) of every request
        self.disconnects = 0  # streams that the client closed before their end
        self.default = None  # the reply once the script has run out
        self.overrides = {}  # path -> the Reply that replaces its response
        self.embedder = embed_words
        self.version = "0.24.0"
        self.models = {}
        self.loaded = {}  # name -> context size
        self.vram_sizes = {}  # name -> size_vram in /api/ps
        self.authorization = None  # if set, the Authorization header that every request needs
        self.blobs = {}  # digest -> bytes
        self.library = {}  # name -> size, of the models that can be pulled
        self.pulled = {}  # name -> bytes received so far
        self.hold_pulls = False  # pulls wait half-way for release_replies()
        self.replies = deque()
        self.released = threading.Event()
        self.closed = threading.Event()
        self.add_model("test")
        self.add_model("tiny", capabilities=["completion"], parameters=1_700_000_000, context_length=8192)
        self._server = _Server((address, port), handler or RequestHandler)
        self._server.ollama = self
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True)
        self.url = f"http://{address}:{self._server.server_port}"

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self.close()

    def close(self):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()

    def queue_replies(self, *replies):
        self.replies.extend(replies)

    def release_replies(self):
        """Let held replies complete."""
        released, self.released = self.released, threading.Event()
        released.set()

    def add_model(
        self,
        name,
        *,
        capabilities=("completion", "tools"),
        parameters=8_000_000_000,
        context_length=16384,
        size=500_000_000,
        family="llama",
        template="",
        **tag_fields,
    ):
        """Install a model. Give an embedding model `capabilities=["embedding"]`."""
        details = {"format": "gguf", "family": family, "parameter_size": f"{parameters / 1e9:.1f}B"}
        digest = hashlib.sha256(
            repr((name, capabilities, parameters, context_length, template)).encode()
        ).hexdigest()
        tag = {"name": name, "model": name, "size": size, "digest": digest, "details": details}
        facts = {
            "general.architecture": family,
            "general.parameter_count": parameters,
            f"{family}.context_length": context_length,
            f"{family}.block_count": 30,
            f"{family}.embedding_length": 576,
            f"{family}.attention.head_count": 9,
            f"{family}.attention.head_count_kv": 3,
        }
        show = {
            "details": details,
            "model_info": facts,
            "capabilities": [*capabilities],
            "template": template,
        }
        self.models[name] = {"tag": tag | tag_fields, "show": show}

    def find_model(self, name):
        name = name.removesuffix(":local")
        bare = name.removesuffix(":latest")
        return self.models.get(bare) or self.models.get(f"{bare}:latest")


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def route_request(self):
        self.ollama = self.server.ollama
        self.released = self.ollama.released
        self.close_connection = True
        self.ollama.log.append((self.command, self.path, {k.lower(): v for k, v in self.headers.items()}))
        length = int(self.headers.get("Content-Length", 0))
        endpoint = self.find_endpoint()
        try:
            if len(data := self.rfile.read(length)) < length:
                raise ConnectionError
            if self.ollama.authorization not in (None, self.headers.get("Authorization")):
                self.send_json({"error": f"rejected {self.headers.get('Authorization')}"}, 401)
            elif self.path in self.ollama.overrides:
                self.send_reply(self.ollama.overrides[self.path], {})
            elif endpoint is None:
                self.send_json({"error": "404 page not found"}, 404)
            else:
                endpoint(data if "/blobs/" in self.path else json.loads(data or "{}"))
        except ConnectionError:
            self.ollama.disconnects += 1

    do_GET = do_POST = do_DELETE = do_HEAD = route_request

    def find_endpoint(self):
        return getattr(self, "api_" + self.path.removeprefix("/api/").split("/")[0], None)

    def send_json(self, body, status=200, headers=()):
        data = json.dumps(body).encode()
        self.send_headers(
            status, {"Content-Type": "application/json", "Content-Length": len(data), **dict(headers)}
        )
        if self.command != "HEAD":
            self.wfile.write(data)

    def send_headers(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def start_stream(self):
        self.send_headers(200, {"Content-Type": "application/x-ndjson", "Transfer-Encoding": "chunked"})

    def send_line(self, line):
        text = line if isinstance(line, str) else json.dumps(line, ensure_ascii=False)
        data = text.encode(errors="backslashreplace") + b"\n"
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def end_stream(self):
        self.wfile.write(b"0\r\n\r\n")

    def wait_connected(self, seconds):
        """Sleep, and raise if the client disconnects. `release_replies` ends an infinite wait."""
        deadline = time.monotonic() + seconds
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            if seconds == math.inf and self.released.is_set():
                return
            if (
                self.ollama.closed.is_set()
                or select.select([self.connection], [], [], min(remaining_seconds, 0.01))[0]
            ):
                raise ConnectionError

    def require_model(self, body):
        if not (model := self.ollama.find_model(body["model"])):
            self.send_json({"error": f"model '{body['model'].removesuffix(':local')}' not found"}, 404)
        return model

    def api_version(self, body):
        self.send_json({"version": self.ollama.version})

    def api_tags(self, body):
        self.send_json({"models": [model["tag"] for model in self.ollama.models.values()]})

    def api_show(self, body):
        if model := self.require_model(body):
            self.send_json(model["show"])

    def api_ps(self, body):
        ollama = self.ollama
        models = [
            ollama.models[name]["tag"] | {"size_vram": ollama.vram_sizes.get(name, 0), "context_length": size}
            for name, size in ollama.loaded.items()
        ]
        self.send_json({"models": models})

    def api_embed(self, body):
        self.ollama.embeds.append(body)
        if self.require_model(body):
            texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
            self.send_json({"model": body["model"], "embeddings": [self.ollama.embedder(t) for t in texts]})

    def api_chat(self, body):
        ollama, options = self.ollama, body.get("options", {})
        is_warmup = options.get("num_predict") == 1 or not body.get("messages")
        (ollama.warmups if is_warmup else ollama.requests).append(body)
        if not (model := self.require_model(body)):
            return
        reply = self.validate_request(body, model["show"].get("capabilities", ["tools"]))
        if not reply:
            ollama.loaded[model["tag"]["name"]] = options.get("num_ctx", 4096)
            reply = make_text_reply("I").with_length_stop() if is_warmup else self.pop_reply(body)
        self.send_reply(reply, body)

    def validate_request(self, body, capabilities):
        for field, capability in ("tools", "tools"), ("think", "thinking"):
            if body.get(field) and capability not in capabilities:
                return make_error_reply(400, f"{body['model']} does not support {capability}")
        sent = [call for message in body.get("messages", []) for call in message.get("tool_calls") or []]
        if any(not isinstance(call["function"]["arguments"], dict) for call in sent):
            return make_error_reply(400, "json: cannot unmarshal string into Go struct field arguments")
        if body.get("truncate") is False and count_prompt_tokens(body) > body["options"]["num_ctx"]:
            return make_error_reply(400, "the input length exceeds the context length")
        return None

    def pop_reply(self, body):
        reply = self.ollama.replies.popleft() if self.ollama.replies else self.ollama.default
        return (reply(body) if callable(reply) else reply) or make_error_reply(500, "no reply is scripted")

    def send_reply(self, reply, body):
        self.wait_connected(reply.delay)
        if reply.status != 200:
            self.send_json({"error": reply.error}, reply.status, reply.headers)
            return
        if reply.ending == "hold" and not (reply.text or reply.thinking or reply.calls):
            self.wait_connected(math.inf)  # Ollama sends even its headers only with the first chunk
        self.start_stream()
        for line in self.generate_lines(reply, body):
            if isinstance(line, int | float):
                self.wait_connected(line)
            else:
                self.send_line(line)
        if reply.ending != "drop":
            self.end_stream()

    def generate_lines(self, reply, body):
        return reply.generate_lines(body.get("model"), count_prompt_tokens(body))

    def api_pull(self, body):
        ollama, name = self.ollama, body["model"]
        self.start_stream()
        self.send_line({"status": "pulling manifest"})
        if size := ollama.library.get(name):
            layer = {"status": "pulling 0123456789ab", "digest": "sha256:0123456789ab", "total": size}
            for done in 0, size // 2, size:
                if done >= ollama.pulled.get(name, 0):
                    ollama.pulled[name] = done
                    self.send_line(layer | ({"completed": done} if done else {}))
                    if ollama.hold_pulls and 0 < done < size:
                        self.wait_connected(math.inf)
            ollama.add_model(
                name, capabilities=["embedding"] if "minilm" in name else ["completion", "tools"]
            )
            for status in "verifying sha256 digest", "writing manifest", "success":
                self.send_line({"status": status})
        else:
            self.send_line({"error": "pull model manifest: file does not exist"})
        self.end_stream()

    def api_blobs(self, data):
        digest = self.path.rpartition("/")[2]
        if self.command == "HEAD":
            self.send_json({}, 200 if digest in self.ollama.blobs else 404)
        elif digest == "sha256:" + hashlib.sha256(data).hexdigest():
            self.ollama.blobs[digest] = data
            self.send_json({}, 201)
        else:
            self.send_json({"error": "digest mismatch"}, 400)

    def api_create(self, body):
        self.ollama.created.append(body)
        self.start_stream()
        if missing := set(body.get("files", {}).values()) - set(self.ollama.blobs):
            self.send_line({"error": f"blob {missing.pop()} not found"})
        else:
            template = body.get("template", "{{ .Prompt }}")
            capabilities = ["completion", "tools"] if ".Tools" in template else ["completion"]
            self.ollama.add_model(body["model"], capabilities=capabilities, template=template)
            for status in "converting model", "writing manifest", "success":
                self.send_line({"status": status})
        self.end_stream()

    def api_delete(self, body):
        if model := self.require_model(body):
            del self.ollama.models[model["tag"]["name"]]
            self.ollama.loaded.pop(model["tag"]["name"], None)
            self.send_json({})
