"""Resource limits of a run, and their enforcement."""

import contextlib
import shutil
from dataclasses import dataclass
from pathlib import Path

lazy import psutil

from deskmate.formatting import format_size

MB = 10**6


@dataclass(frozen=True)
class Limits:
    timeout_seconds: float = 5 * 60
    direct_timeout_seconds: float = 30 * 60  # installing packages takes longer
    memory_bytes: int = 8000 * MB  # and at most half of the physical memory
    process_count: int = 1000
    output_bytes: int = 20 * MB
    disk_bytes: int = 10_000 * MB
    changed_files: int = 10_000
    changed_bytes: int = 200 * MB


class ResourceMonitor:
    """Polls actual usage. An address-space limit would prevent Java and Node.js from starting."""

    def __init__(self, limits: Limits, directory: Path) -> None:
        self._limits = limits
        self._directory = directory
        self._free_at_start = shutil.disk_usage(directory).free

    def find_exceeded_limit(self, pid: int) -> str | None:
        """Describe the limit that the descendants of `pid` exceed, if any."""
        limits = self._limits
        disk = min(limits.disk_bytes, self._free_at_start * 9 // 10)
        if self._free_at_start - shutil.disk_usage(self._directory).free > disk:
            return f"it wrote more than the limit of {format_size(disk)} to disk"
        try:
            descendants = psutil.Process(pid).children(recursive=True)
        except psutil.NoSuchProcess:
            return None
        if len(descendants) > limits.process_count:
            return f"it started more than the limit of {limits.process_count:,} processes"

        def sum_memory(proportional: bool) -> int:
            total = 0
            for process in descendants:
                with contextlib.suppress(psutil.Error):
                    total += _get_proportional_memory(process) if proportional else process.memory_info().rss
            return total

        # RSS is cheap to read, but counts the shared pages of forked workers repeatedly.
        memory = get_memory_limit(limits)
        if sum_memory(proportional=False) > memory and sum_memory(proportional=True) > memory:
            return f"it used more than the limit of {format_size(memory)} of memory"
        return None


def get_memory_limit(limits: Limits) -> int:
    return min(limits.memory_bytes, psutil.virtual_memory().total // 2)


def _get_proportional_memory(process: psutil.Process) -> int:
    """Return the PSS, else the USS, else the RSS. macOS denies the first two without root."""
    try:
        memory = process.memory_full_info()
    except psutil.AccessDenied:
        return process.memory_info().rss
    return getattr(memory, "pss", memory.uss)
