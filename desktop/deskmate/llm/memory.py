"""Context size and model fit. They use total memory, not free, so that the result is stable."""

import os
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

lazy import psutil

from deskmate.llm.model_info import LoadedModel, ModelInfo

type MemoryFit = Literal["fits", "tight", "too large"]
FIT_LABELS: dict[MemoryFit, str] = {
    "fits": "Fits this computer",
    "tight": "A tight fit",
    "too large": "Too large for this computer",
}

_MODEL_SHARE = 0.65  # the rest is for the desktop, an editor and a browser
_MIN_CONTEXT_SIZE = 8192
_GPU_SHARE = 0.9  # the remainder is for compute buffers and the display
_REMOTE_CACHE_BYTES = 2 * 2**30  # assumed, because the API does not report a server's memory
_CONTEXT_SIZES = (65536, 32768, 16384)
_DRM_DIRECTORY = Path("/sys/class/drm")


def get_total_memory() -> int:
    return psutil.virtual_memory().total


@cache
def read_gpu_memory() -> int:
    """Return the total bytes of NVIDIA or AMD video memory, or 0 if there is none. Blocks."""
    command = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        output = subprocess.run(command, capture_output=True, check=True, timeout=5).stdout
        return sum(map(int, output.split())) * 2**20
    with suppress(OSError, ValueError):
        paths = _DRM_DIRECTORY.glob("card?/device/mem_info_vram_total")
        return sum(int(path.read_bytes()) for path in paths)
    return 0


def choose_context_size(
    info: ModelInfo, system_memory: int | None, gpu_memory: int = 0, loaded: LoadedModel | None = None
) -> int:
    """Return the default `num_ctx`. `system_memory` is None for a remote host; `loaded` is from /api/ps."""
    server_default = os.environ.get("OLLAMA_CONTEXT_LENGTH", "") if system_memory else ""
    size = info.configured_num_ctx or (int(server_default) if server_default.isdecimal() else 0)
    if not size and not info.context_length:
        return _MIN_CONTEXT_SIZE
    size = size or _fit_context_size(info, system_memory, gpu_memory, loaded)
    return min(size, info.context_length or size)


def _fit_context_size(
    info: ModelInfo, system_memory: int | None, gpu_memory: int, loaded: LoadedModel | None
) -> int:
    gpu_bytes, min_size = gpu_memory * _GPU_SHARE, _MIN_CONTEXT_SIZE
    if loaded and loaded.size_vram < loaded.size:  # on the CPU, or the GPU is full
        gpu_bytes = loaded.size_vram
    elif loaded and loaded.size_vram:  # this context is known to fit the GPU, and avoids a reload
        min_size = max(min_size, loaded.context_length)
    base_bytes = info.size + info.fixed_cache_bytes
    sizes: tuple[int, ...] = _CONTEXT_SIZES
    if gpu_bytes >= base_bytes + _MIN_CONTEXT_SIZE * info.token_bytes:
        cache_bytes, sizes = gpu_bytes - base_bytes, (131072, *sizes)
    elif system_memory is None:
        cache_bytes = _REMOTE_CACHE_BYTES
    else:
        cache_bytes = system_memory * _MODEL_SHARE + gpu_bytes - base_bytes
    return max([min_size, *(size for size in sizes if size * info.token_bytes <= cache_bytes)])


def classify_fit(size: int, memory: int) -> MemoryFit:
    """Classify how weights of `size` bytes and a small context fit in `memory` bytes."""
    required_bytes = size * 1.05 + 2**30
    return (
        "fits"
        if required_bytes <= memory * _MODEL_SHARE
        else "tight"
        if required_bytes <= memory * 0.9
        else "too large"
    )
