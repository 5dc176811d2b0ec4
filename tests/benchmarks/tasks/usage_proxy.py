"""An HTTP proxy for Ollama that records token counts, durations and transcripts.

Ollama's prompt count includes cached tokens. Its cache holds the last prompt and reply, so the proxy
counts only the fraction of each prompt after their common prefix. The first prompt is counted in full.
"""

import json
import os
import re
import threading
from contextlib import suppress
from dataclasses import astuple, dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

TOKEN_PATTERN = re.compile(r" ?[A-Za-z][a-z]{0,7}|\d| ?[^\w\s]{1,2}|\s+|.")


@dataclass
class ModelUsage:
    uncached_tokens: int = 0
    reply_tokens: int = 0
    duration_seconds: float = 0
    transcript: str = ""

    def __add__(self, other):
        return ModelUsage(*(left + right for left, right in zip(astuple(self), astuple(other), strict=True)))


def render_prompt(body):
    """Return the prompt, with about as many separator tokens between messages as a chat template has."""
    messages = body["messages"]
    text = "\0\n".join(f"\0{m['role']}\n{m['content']}{m.get('tool_calls') or ''}" for m in messages)
    reply_header = "" if messages[-1]["role"] == "assistant" else "\0\n\0assistant\n"
    return f"{body.get('tools') or ''}{text}{reply_header}"


class ProxyHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        lines = []
        with self.server.client.stream(self.command, self.path, content=body) as reply:
            self.send_response(reply.status_code)
            self.send_header("Content-Type", reply.headers.get("Content-Type", "application/json"))
            self.end_headers()
            with suppress(ConnectionError):
                for line in reply.iter_lines():
                    lines.append(line)
                    self.wfile.write(line.encode() + b"\n")
        if self.path == "/api/chat" and reply.is_success and json.loads(body).get("messages"):
            self.server.record_request(json.loads(body), [json.loads(line) for line in lines])

    do_GET = do_POST

    def log_message(self, *args):
        pass


class UsageProxy(ThreadingHTTPServer):
    def __init__(self, host):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        base_url = host if "://" in host else f"http://{host}"
        self.client = httpx.Client(base_url=base_url, timeout=None, trust_env=False)
        self.usage, self.cached_text = ModelUsage(), ""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def record_request(self, body, chunks):
        prompt = render_prompt(body)
        messages = [chunk.get("message", {}) for chunk in chunks]
        reply = "".join(f"{each.get('content', '')}{each.get('tool_calls') or ''}" for each in messages)
        uncached_text = prompt[len(os.path.commonprefix([prompt, self.cached_text])) :]  # noqa: RUF071
        self.cached_text, last_chunk = prompt + reply, chunks[-1]
        estimated_tokens = len(TOKEN_PATTERN.findall(prompt))
        prompt_tokens = last_chunk.get("prompt_eval_count", estimated_tokens)
        uncached_tokens = round(prompt_tokens * len(TOKEN_PATTERN.findall(uncached_text)) / estimated_tokens)
        reply_tokens = last_chunk.get("eval_count", len(chunks))
        nanoseconds = last_chunk.get("prompt_eval_duration", 0) + last_chunk.get("eval_duration", 0)
        transcript = f"--- {uncached_tokens} read, {reply_tokens} written\n"
        transcript += f"{uncached_text.replace(chr(0), '')}>>>{reply}<<<\n"
        self.usage += ModelUsage(uncached_tokens, reply_tokens, nanoseconds / 1e9, transcript)

    def pop_usage(self):
        """Return the usage since the previous call."""
        usage, self.usage = self.usage, ModelUsage()
        return usage
