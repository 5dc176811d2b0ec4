"""Resolve which items of the state a message refers to. The model quotes, and code compares."""

import json
import re
from collections.abc import Sequence

from deskmate.agent.dialects.guided.extraction import AmbiguousRequestError, Extractor, split_words
from deskmate.agent.transcript.entries import ModelReply
from deskmate.agent.transcript.tree import find_last
from deskmate.quotes import find_quote, normalize_name

NO_MATCH = "none of these"
_MAX_CANDIDATES = 8
_REFERENCE_QUESTION = "Message: {}\nWhich existing items does it act on? Quote their names."
_REFERENCE_EXAMPLES = [
    (_REFERENCE_QUESTION.format(message), json.dumps(references))
    for message, references in (
        ("Drop fix the bike and pay Bo, but keep wash up", ["fix the bike", "pay Bo"]),
        ("Delete it", []),
        ("I have booked the hotel", ["booked the hotel"]),
        ("Move the gym class to Monday", ["gym class"]),
        ("Yes", []),
        ("Rename water plants to water roses", ["water plants"]),
    )
]
_MATCH_QUESTION = 'Items: {}\nWhich item is "{}"?'
_MATCH_EXAMPLES = [
    (_MATCH_QUESTION.format("write the report", "wrote the report"), '"write the report"'),
    (_MATCH_QUESTION.format("paint the garage", "cleaned the garage"), json.dumps(NO_MATCH)),
    (_MATCH_QUESTION.format("book a haircut", "the haircut"), '"book a haircut"'),
]


async def select_titles(titles: Sequence[str], extractor: Extractor, require_exact: bool) -> list[str]:
    """Return the titles that the message refers to, or raise `AmbiguousRequestError`."""
    schema = {"type": "array", "items": {"type": "string"}, "maxItems": 20}
    reply = await extractor.ask(_REFERENCE_QUESTION.format(extractor.text), schema, _REFERENCE_EXAMPLES)
    if reply == []:
        return [await _resolve_back_reference(titles, extractor)]
    references = [find_quote(str(item), extractor.text) for item in reply] if isinstance(reply, list) else []
    if not references or not all(references):
        raise AmbiguousRequestError("Which one do you mean?")
    selected = [await _resolve_reference(item, titles, extractor, require_exact) for item in references]
    return list(dict.fromkeys(selected))


def get_keywords(text: str) -> set[str]:
    """Return the words that identify `text`: the longest ones, proper names and those with digits."""
    words = re.findall(r"\w+", text)
    max_length = max(map(len, words), default=0)
    return {
        word.lower()
        for index, word in enumerate(words)
        if len(word) == max_length or not word.isalpha() or (index and not word.islower())
    }


async def _resolve_reference(
    reference: str, titles: Sequence[str], extractor: Extractor, require_exact: bool
) -> str:
    name = re.sub(r"\s+#\d+$", "", reference)
    for text in (reference, name):
        exact = [title for title in titles if normalize_name(title) == normalize_name(text)]
        if text in exact or len(exact) == 1:
            return text if text in exact else exact[0]
    keywords = get_keywords(reference)
    candidates = [title for title in titles if keywords and keywords <= split_words(title)]
    containing = [title for title in candidates if split_words(reference) <= split_words(title)]
    candidates = (containing or candidates)[:_MAX_CANDIDATES]
    if not candidates:
        raise AmbiguousRequestError(
            f'There is no item "{reference}", so nothing changed. Which one do you mean?'
        )
    if not require_exact and len(containing) < 2:
        question = _MATCH_QUESTION.format("; ".join(candidates), reference)
        title = await extractor.ask(question, {"enum": [*candidates, NO_MATCH]}, _MATCH_EXAMPLES)
        if title in candidates:
            return str(title)
    raise AmbiguousRequestError("Do you mean " + " or ".join(f'"{title}"' for title in candidates) + "?")


async def _resolve_back_reference(titles: Sequence[str], extractor: Extractor) -> str:
    """Resolve "it" or "yes" to the only title in the previous answer, if the model confirms."""
    previous = reply.text if (reply := find_last(extractor.turn.history, ModelReply)) else ""
    quoted = [title for title in titles if find_quote(title, previous)]
    mentioned = [title for title in quoted if not any(title != other and title in other for other in quoted)]
    if len(mentioned) == 1:
        question = (
            f"{extractor.previous_exchange}Message: {extractor.text}\nWhich item does the message refer to?"
        )
        if await extractor.ask(question, {"enum": [mentioned[0], NO_MATCH]}) == mentioned[0]:
            return mentioned[0]
    raise AmbiguousRequestError("Which one do you mean?")
