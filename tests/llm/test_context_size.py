import os

import pytest

from deskmate.llm import memory
from deskmate.llm.chat import ChatModel, ModelOptions
from deskmate.llm.model_info import parse_model_info
from deskmate.llm.providers import ollama as ollama_module

GIB = 2**30
DENSE = {
    "block_count": 32,
    "embedding_length": 4096,
    "attention.head_count": 32,
    "attention.head_count_kv": 8,
}
HYBRID = DENSE | {"attention.key_length": 256, "attention.head_count_kv": [], "full_attention_interval": 4}
WINDOWED = DENSE | {"block_count": 24, "attention.key_length": 64, "attention.sliding_window": 128}
LATENT = {"block_count": 47, "attention.kv_lora_rank": 512, "rope.dimension_count": 64}
GEMMA = {
    "block_count": 30,
    "attention.head_count": 16,
    "attention.key_length": 512,
    "attention.key_length_swa": 256,
    "attention.sliding_window": 1024,
}


def build_model_info(family, metadata):
    values = metadata | {"context_length": 262144}
    return {"general.architecture": family} | {f"{family}.{key}": value for key, value in values.items()}


@pytest.mark.parametrize(
    ("family", "metadata", "token_bytes", "fixed_bytes"),
    [
        ("llama", DENSE, 131072, 0),
        ("llama", DENSE | {"attention.sliding_window": 4096}, 131072, 0),
        ("qwen35", HYBRID, 32768, 0),
        ("qwen35", HYBRID | {"attention.head_count_kv": None}, 32768, 0),
        ("qwen35", HYBRID | {"attention.head_count_kv": [0, 0, 0, 2] * 8}, 16384, 0),
        ("gptoss", WINDOWED, 24576, 24576 * 640),
        ("deepseek2", LATENT | {"attention.head_count_kv": 20, "attention.key_length_mla": 256}, 54144, 0),
        ("deepseek2", LATENT | {"attention.head_count_kv": 1}, 54144, 0),
        ("deepseek2", LATENT | DENSE, 131072, 0),
        (
            "gemma4",
            GEMMA | {"attention.head_count_kv": [], "attention.sliding_window_pattern": []},
            6 * 4 * 2048,
            24 * 16 * 1024 * 1536,
        ),
        (
            "gemma4",
            GEMMA
            | {
                "attention.head_count_kv": [8, 8, 8, 8, 8, 2] * 5,
                "attention.sliding_window_pattern": ([True] * 5 + [False]) * 5,
            },
            5 * 2 * 2048,
            25 * 8 * 1024 * 1536,
        ),
        ("unknown", {"attention.head_count": [], "block_count": "many"}, 131072, 0),
    ],
)
def test_cache_size_follows_the_architecture(family, metadata, token_bytes, fixed_bytes):
    info = parse_model_info({"name": "m"}, {"model_info": build_model_info(family, metadata)})
    assert (info.token_bytes, info.fixed_cache_bytes) == (token_bytes, fixed_bytes)


@pytest.fixture
def get_num_ctx(ollama, fake_ollama, monkeypatch):
    monkeypatch.delenv("OLLAMA_CONTEXT_LENGTH", raising=False)

    async def choose_size(metadata=DENSE, ram_gib=16, gpu_gib=0, options=None, **show_response):
        monkeypatch.setattr(ollama_module, "get_total_memory", lambda: ram_gib * GIB)
        monkeypatch.setattr(ollama_module, "read_gpu_memory", lambda: gpu_gib * GIB)
        family = "qwen35" if metadata is HYBRID else "llama"
        fake_ollama.add_model("m", size=6 * GIB, template=repr((metadata, show_response)))
        fake_ollama.models["m"]["show"] |= {"model_info": build_model_info(family, metadata), **show_response}
        return ChatModel(ollama, await ollama.describe_model("m"), options).num_ctx

    return choose_size


@pytest.mark.parametrize(
    ("metadata", "ram_gib", "gpu_gib", "expected"),
    [
        (DENSE, 16, 0, 32768),
        (HYBRID, 16, 0, 65536),
        (DENSE, 8, 24, 65536),
        (HYBRID, 8, 24, 131072),
        (DENSE, 64, 10, 16384),
        (DENSE, 64, 2, 65536),
    ],
)
async def test_context_size_follows_system_and_gpu_memory(get_num_ctx, metadata, ram_gib, gpu_gib, expected):
    assert await get_num_ctx(metadata, ram_gib, gpu_gib) == expected


async def test_a_configured_num_ctx_takes_precedence(get_num_ctx, monkeypatch):
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "20000")
    assert await get_num_ctx() == 20000
    assert await get_num_ctx(serving_context_length=30000) == 30000
    assert await get_num_ctx(parameters="num_ctx      100000") == 100000
    assert await get_num_ctx(parameters="num_ctx      999999") == 262144
    assert await get_num_ctx(parameters="num_ctx      100000", options=ModelOptions(num_ctx=4096)) == 4096


@pytest.mark.parametrize(
    ("is_local", "gpu_gib", "size_vram", "expected"),
    [(False, 0, 6 * GIB, 100000), (False, 0, GIB, 16384), (True, 0, 6 * GIB, 100000), (True, 24, 0, 32768)],
)
async def test_size_vram_overrides_the_estimate(
    get_num_ctx, ollama, fake_ollama, is_local, gpu_gib, size_vram, expected
):
    ollama.is_local = is_local
    fake_ollama.loaded["m"], fake_ollama.vram_sizes["m"] = 100000, size_vram
    assert await get_num_ctx(gpu_gib=gpu_gib) == expected


@pytest.mark.skipif(os.name == "nt", reason="the nvidia-smi mock is a shell script")
@pytest.mark.parametrize(("script", "expected"), [("echo 8192; echo 4096", 12 * GIB), ("exit 9", 16 * GIB)])
def test_gpu_memory_is_read_from_nvidia_smi_or_sysfs(tmp_path, monkeypatch, script, expected):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    (tmp_path / "card0/device").mkdir(parents=True)
    (tmp_path / "card0/device/mem_info_vram_total").write_text(f"{16 * GIB}\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(memory, "_DRM_DIRECTORY", tmp_path)
    assert memory.read_gpu_memory.__wrapped__() == expected
