"""A scripted OpenAI-compatible server, with the interface of `FakeOllama`.

The "llama.cpp" responses follow a real llama-server. The other flavors follow their documentation.
"""

import json
import uuid
from urllib.parse import parse_qs, urlsplit

from tests.support.fake_ollama import FakeOllama, RequestHandler, count_prompt_tokens
from tests.support.replies import make_error_reply, make_text_reply

FLAVORS = ["llama.cpp", "llama.cpp router", "LM Studio", "vLLM", "generic"]
_OWNERS = {"llama.cpp": "llamacpp", "llama.cpp router": "llamacpp", "vLLM": "vllm"}
_MAX_EMBEDDING_CHARACTERS = 2000


class FakeOpenAI(FakeOllama):
    def __init__(self, flavor="llama.cpp", port=0):
        super().__init__(port=port, handler=_OpenAIHandler)
        self.flavor = flavor

    def is_loaded(self, name):
        return name in self.loaded or self.flavor in ("llama.cpp", "vLLM")

    def get_facts(self, name):
        """Return the capabilities, the context size and the parameter count of a model."""
        show = self.models[name]["show"]
        facts = show["model_info"]
        context_size = facts[f"{facts['general.architecture']}.context_length"]
        return show["capabilities"], context_size, facts["general.parameter_count"]


class _OpenAIHandler(RequestHandler):
    def find_endpoint(self):
        endpoints = {
            "/v1/models": self.send_models,
            "/v1/chat/completions": self.send_completion,
            "/v1/embeddings": self.send_embeddings,
        }
        if self.ollama.flavor.startswith("llama.cpp"):
            endpoints["/props"] = self.send_props
        if self.ollama.flavor == "LM Studio":  # which reports an unknown endpoint under status 200
            endpoints["/api/v1/models"] = self.send_catalog
            endpoints.setdefault(self.path, lambda body: self.send_json({"error": "Unexpected endpoint"}))
        return endpoints.get(urlsplit(self.path).path)

    def send_json(self, body, status=200, headers=()):
        if "error" in body and status != 200:
            body = {"error": {"code": status, "message": body["error"], "type": "server_error"}}
        super().send_json(body, status, headers)

    def send_models(self, body):
        server, entries = self.ollama, []
        for name in server.models:
            capabilities, context_size, parameters = server.get_facts(name)
            entry = {"id": name, "object": "model", "owned_by": _OWNERS.get(server.flavor, "organization")}
            if entry["owned_by"] == "llamacpp" and server.is_loaded(name):
                entry["meta"] = {"n_ctx_train": 131072, "n_params": parameters, "size": 500_000_000}
            if server.flavor == "llama.cpp router":
                arguments = ["llama-server", *["--embeddings"] * ("embedding" in capabilities)]
                entry["status"] = {
                    "value": "loaded" if name in server.loaded else "unloaded",
                    "args": arguments,
                }
            if server.flavor == "vLLM":
                entry["max_model_len"] = context_size
            entries.append(entry)
        self.send_json({"object": "list", "data": entries})

    def send_props(self, body):
        capabilities, context_size, _ = self.ollama.get_facts(parse_qs(urlsplit(self.path).query)["model"][0])
        props = {
            "default_generation_settings": {"n_ctx": context_size, "params": {"temperature": 0.800000012}},
            "modalities": {"vision": "vision" in capabilities},
            "chat_template": "{% if enable_thinking %}" if "thinking" in capabilities else "",
            "chat_template_caps": {"supports_tool_calls": "tools" in capabilities},
            "build_info": "b9222",
        }
        self.send_json(props)

    def send_catalog(self, body):
        models = []
        for name in self.ollama.models:
            capabilities, context_size, parameters = self.ollama.get_facts(name)
            instance = {"id": name, "config": {"context_length": context_size}}
            reported = {"vision": "vision" in capabilities, "trained_for_tool_use": "tools" in capabilities}
            if "thinking" in capabilities:
                reported["reasoning"] = {"allowed_options": ["off", "on"], "default": "on"}
            model = {
                "type": "embedding" if "embedding" in capabilities else "llm",
                "key": name,
                "params_string": f"{parameters / 1e9:.1f}B",
                "max_context_length": 131072,
                "loaded_instances": [instance] * (name in self.ollama.loaded),
                "capabilities": reported,
            }
            models.append(model)
        self.send_json({"models": models})

    def send_embeddings(self, body):
        if "embedding" not in self.ollama.get_facts(body["model"])[0]:
            self.send_json({"error": "This server does not support embeddings."}, 501)
        elif any(len(text) > _MAX_EMBEDDING_CHARACTERS for text in body["input"]):
            self.send_json({"error": "input is too large to process. increase the physical batch size"}, 500)
        else:
            self.ollama.embeds.append(body)
            vectors = [[3 * value for value in self.ollama.embedder(text)] for text in body["input"]]
            items = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
            self.send_json({"data": items[::-1]})

    def send_completion(self, body):
        server, is_warmup = self.ollama, body.get("max_tokens") == 1
        (server.warmups if is_warmup else server.requests).append(body)
        if not self.require_model(body):
            return
        capabilities, context_size, _ = server.get_facts(body["model"])
        if error := _find_request_error(body, capabilities, context_size):
            self.send_reply(make_error_reply(400, error), body)
            return
        server.loaded[body["model"]] = context_size
        if not body.get("stream"):
            self.send_json({"choices": [{"message": {"content": "I"}, "finish_reason": "length"}]})
        else:
            self.send_reply(
                make_text_reply("I").with_length_stop() if is_warmup else self.pop_reply(body), body
            )

    def start_stream(self):
        self.send_headers(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})

    def generate_lines(self, reply, body):
        """Convert the reply's Ollama stream to server-sent events."""
        yield ": keep-alive\n"
        for line in super().generate_lines(reply, body):
            if not isinstance(line, dict):
                yield line
                continue
            for event in self.convert_line(line, reply):
                yield f"data: {json.dumps(event, ensure_ascii=False)}\n"
            if line.get("done"):
                yield "data: [DONE]\n"

    def convert_line(self, line, reply):
        def make_event(finish_reason=None, **delta):
            return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

        if "error" in line:
            yield {"error": {"code": 500, "message": line["error"], "type": "server_error"}}
        elif line["done"]:
            yield make_event(
                "tool_calls" if reply.calls and line["done_reason"] == "stop" else line["done_reason"]
            )
            usage = {"prompt_tokens": line["prompt_eval_count"], "completion_tokens": line["eval_count"]}
            yield {"choices": [], "usage": usage}
        elif thinking := line["message"].get("thinking"):
            yield make_event(
                **{"reasoning" if self.ollama.flavor == "vLLM" else "reasoning_content": thinking}
            )
        elif calls := line["message"].get("tool_calls"):
            function = calls[0]["function"]
            index, arguments = function["index"], json.dumps(function["arguments"], ensure_ascii=False)
            header = {"index": index, "id": uuid.uuid4().hex, "function": {"name": function["name"]}}
            yield make_event(content=None, tool_calls=[header])
            for start in range(0, len(arguments), reply.chunk):
                fragment = {"arguments": arguments[start : start + reply.chunk]}
                yield make_event(tool_calls=[{"index": index, "function": fragment}])
        else:
            yield make_event(content=line["message"]["content"])


def _find_request_error(body, capabilities, context_size):
    messages, call_ids = body["messages"], set()
    if not messages:
        return "'messages' must not be empty"
    if body.get("tools") and "tools" not in capabilities:
        return '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
    for previous, message in zip([{}, *messages], messages, strict=False):
        if "images" in message or (isinstance(message["content"], list) and "vision" not in capabilities):
            return "image input is not supported"
        if previous.get("role") == message["role"] != "tool":
            return "Conversation roles must alternate"
        for call in message.get("tool_calls", ()):
            if call.get("type") != "function" or not isinstance(call["function"]["arguments"], str):
                return "Failed to parse messages"
            call_ids.add(call["id"])
        if message["role"] == "tool":
            if message.get("tool_call_id") not in call_ids:
                return "Unexpected tool_call_id"
            call_ids.remove(message["tool_call_id"])
    if count_prompt_tokens(body) > context_size:
        return f"request exceeds the available context size ({context_size} tokens), try increasing it"
    return None
