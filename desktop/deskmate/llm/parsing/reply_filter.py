"""Client-side prefill and stop-string handling, which not every renderer or runner provides."""

import re
from collections.abc import Sequence

_OPENING_FENCE = re.compile(r"\s*`{3,}[^\n`]*\n")
_FENCE_LINE = re.compile(r"^[ \t]*`{3,}([^\n`]*)\n", re.MULTILINE)


class ReplyFilter:
    """Remove a repetition of `prefill` from streamed text, and end the text at the first stop string."""

    def __init__(self, prefill: str, stop_strings: Sequence[str], expects_restart: bool) -> None:
        self.is_stopped = False
        self._prefill = prefill if prefill.strip() else ""
        self._stop_strings = [stop for stop in stop_strings if stop]
        self._expects_restart = expects_restart
        self._buffer = ""

    def filter_chunk(self, chunk: str, is_last: bool) -> str:
        """Return the text that can be emitted after `chunk`."""
        self._buffer += chunk
        if self._prefill:
            continuation = self._find_continuation(is_last)
            if continuation is None:
                return ""
            self._buffer, self._prefill = continuation, ""
        text = self._buffer
        if indexes := [index for stop in self._stop_strings if (index := text.find(stop)) >= 0]:
            self.is_stopped = True
            return text[: min(indexes)]
        partial_lengths = [
            length
            for stop in self._stop_strings
            for length in range(1, len(stop))
            if not is_last and text.endswith(stop[:length])
        ]
        end = len(text) - max(partial_lengths, default=0)
        self._buffer = text[end:]
        return text[:end]

    def _find_continuation(self, is_last: bool) -> str | None:
        """Return the buffered text that follows the prefill, or None until more text decides it."""
        text, prefill, is_restart = self._buffer, self._prefill, self._expects_restart
        is_new_block = False
        if opening := _OPENING_FENCE.match(prefill):
            prefill = prefill[opening.end() :]
            fence = _FENCE_LINE.search(text)
            if not fence and not is_last and (is_restart or "```".startswith(text.lstrip()[:3])):
                return None
            # A fence with an info string opens a block. One without may close the prefilled block,
            # unless the prefill follows it.
            is_leading = fence and not text[: fence.start()].strip()
            has_info_string = fence and fence[1].strip()
            is_opening = (is_leading or has_info_string) if is_restart else (is_leading and has_info_string)
            if fence and is_restart and not is_opening and prefill.strip():
                following = text[fence.end() :].lstrip()
                if prefill.strip().startswith(following) and not is_last:
                    return None
                is_opening = following.startswith(prefill.strip())
            if fence and is_opening:
                text, is_restart, is_new_block = text[fence.end() :], True, True
            elif not is_restart:
                return text
        repeated, candidate = prefill.strip(), text.lstrip()
        if not repeated or (len(repeated) == 1 and not is_restart):
            return text
        if is_new_block:  # the model may write comments or imports above the prefilled code
            block, closing_fence, _ = text.partition("```")
            if match := re.search(rf"(?m)^[ \t]*({re.escape(repeated)})", block):
                candidate = text[match.start(1) :]
            elif not (closing_fence or is_last):
                return None
        expected = prefill.lstrip()
        if expected.startswith(candidate) and not is_last:
            return None
        if candidate.startswith(repeated):
            return candidate.removeprefix(repeated).removeprefix(expected.removeprefix(repeated))
        return text
