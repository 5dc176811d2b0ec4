"""Format counts, sizes and lists for messages."""

from collections.abc import Sequence


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_size(size: float) -> str:
    """Format `size` bytes in decimal units, as Ollama and most file managers do."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if (amount := size / scale) >= 0.9995:
            return f"{amount:,.{int(amount < 10)}f}".removesuffix(".0") + f" {unit}"
    return format_count(int(size), "byte")


def format_list(names: Sequence[str], max_count: int = 8) -> str:
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(name if name.isprintable() else ascii(name) for name in names[:max_count]) + suffix
