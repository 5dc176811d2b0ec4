"""Duration formatting."""

import math


def format_duration(seconds: int) -> str:
    return f"{seconds} s" if seconds < 60 else f"{seconds // 60} min {seconds % 60} s"


def format_time_left(seconds: float) -> str:
    """Round to minutes from 180 seconds on, where the estimate is imprecise."""
    text = format_duration(math.ceil(seconds)) if seconds < 180 else f"{round(seconds / 60)} min"
    return f"about {text} left"
