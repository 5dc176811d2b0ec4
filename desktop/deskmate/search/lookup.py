"""Keyword search, definition lookup and symbol completion on a `ProjectView`. All are blocking."""

from difflib import get_close_matches

from deskmate.search.index.database import MAX_MATCHES, IndexDatabase
from deskmate.search.index.view import ProjectView
from deskmate.search.match_column import add_match_column
from deskmate.search.query import Query, split_name
from deskmate.search.ranking import Match, Ranker, Similarities, compute_term_weights, matches_qualifier
from deskmate.search.results import Hit
from deskmate.search.tokenizer import tokenize
from deskmate.syntax.languages import ROLE_WEIGHTS, get_file_role

_MAX_CANDIDATES = 60
_CANDIDATES_PER_SOURCE = 15
_NOT_CODE = ("section", "key")


def find_hits(
    view: ProjectView, query: Query, similarities: Similarities, extra_paths: list[str], limit: int
) -> tuple[list[Hit], bool]:
    """Rank the index's candidates and `extra_paths`. Return the hits and whether they are conclusive."""
    database = view.database
    counts = {term: database.get_frequency(term) if database else 0 for term in query.terms}
    unknown = tuple(term for term, count in counts.items() if not count)
    paths = [*extra_paths, *similarities]
    if database:
        counts |= _find_alternative_terms(database, query, unknown)
        paths += _find_candidates(view, database, query, counts, max(_MAX_CANDIDATES, 2 * limit))
    documents = view.load_documents(paths)
    counts = {
        term: count
        for term, count in counts.items()
        if count or any(term in document.body or term in document.path_terms for document in documents)
    }
    # A joined term has a lower weight, unless one of its parts is not in the index.
    guessed = [
        t for t in query.joined if not (t in query.terms or t.startswith(unknown) or t.endswith(unknown))
    ]
    weights = compute_term_weights(counts, database.count_files() if database else 0, guessed)
    ranker = Ranker(query, weights, view.filters, similarities, view.load_text)
    hits = view.make_hits(ranker.rank(documents), limit)
    hits = [add_match_column(hit, query.literals, weights) for hit in hits]
    exact = [literal for literal in query.literals if literal != query.text or " " not in literal]
    hit_text = "".join(hit.path + hit.qualified_name + hit.text for hit in hits).lower()
    return hits, bool(hits) and not unknown and all(literal.lower() in hit_text for literal in exact)


def _find_alternative_terms(
    database: IndexDatabase, query: Query, unknown: tuple[str, ...]
) -> dict[str, int]:
    """Return the frequencies of joined terms, and of completions or corrections of `unknown` terms."""
    counts = {term: count for term in query.joined if (count := database.get_frequency(term))}
    for term in [term for term in unknown if len(term) > 2 and term.isalpha()][:6]:
        near = database.find_terms(term[:3])
        longer = sorted((other for other in near if other.startswith(term)), key=lambda other: -near[other])
        for other in longer[:1] or get_close_matches(term, near, 1, 0.85):
            counts[other] = near[other]
    return counts


def _find_candidates(
    view: ProjectView, database: IndexDatabase, query: Query, counts: dict[str, int], limit: int
) -> list[str]:
    filters = view.filters
    paths: list[str] = []
    for suffix in query.files:
        paths += database.find_by_suffix(suffix, _CANDIDATES_PER_SOURCE)
    for name, qualifier in query.names:
        paths += database.find_defining(name, qualifier, filters, _CANDIDATES_PER_SOURCE)
    for literal in query.literals:
        phrase = tokenize(literal).split()
        if 1 < len(phrase) <= 32 and all(counts.get(term, 1) for term in phrase):
            paths += database.find_matching([" ".join(phrase)], "OR", filters, limit // 2)
    # Common terms would match most of a large project. They count only when the candidates are ranked.
    known = sorted((term for term in counts if counts[term]), key=counts.__getitem__)
    rare, matches = [], 0
    for term in known:
        matches += counts[term]
        if matches <= MAX_MATCHES:
            rare.append(term)
    best = database.find_matching(rare, "OR", filters, limit) if rare else []
    if len(rare) < len(known) and len(paths) < limit // 2:
        max_count = _CANDIDATES_PER_SOURCE if best else limit
        best += database.find_matching(known[: len(rare) + 3], "AND", filters, max_count)
        if len(best) < _CANDIDATES_PER_SOURCE:
            best += database.find_matching(known[len(rare) :][:2], "OR", filters, _CANDIDATES_PER_SOURCE)
    return paths + best


def find_definitions(view: ProjectView, qualified_name: str, extra_paths: list[str], limit: int) -> list[Hit]:
    """Return the symbols named `qualified_name`, ignoring case only if there is no exact match."""
    name, qualifier = split_name(qualified_name)
    database = view.database
    paths = database.find_defining(name, qualifier, view.filters, _MAX_CANDIDATES) if database else []
    matches = []
    for document in view.load_documents([*extra_paths, *paths]):
        weight = ROLE_WEIGHTS[get_file_role(document.path)]
        for region in document.regions:
            if name and region.name.lower() == name and matches_qualifier(qualifier, region, document.path):
                matches.append(Match(document, region, weight * (0.5 if region.kind in _NOT_CODE else 1)))
    matches = [match for match in matches if match.region.name in qualified_name] or matches
    matches.sort(key=lambda match: (-match.score, (match.region.parent or "").lower() != qualifier))
    return [add_match_column(hit, [hit.name], {}) for hit in view.make_hits(matches, limit)]


def find_completions(view: ProjectView, prefix: str, limit: int) -> list[Hit]:
    qualifier, _, start = prefix.lower().rpartition(".")
    if not view.database or not prefix:
        return []
    if qualifier:
        paths = view.database.find_defining(qualifier, "", view.filters, limit)
    else:
        paths = view.database.find_defining_prefix(start, 2 * limit)
    matches = [
        Match(document, region, ROLE_WEIGHTS[get_file_role(document.path)])
        for document in view.load_documents(paths)
        for region in document.regions
        if region.name and region.kind not in _NOT_CODE and region.name.lower().startswith(start)
        if not qualifier or qualifier == (region.parent or "").lower()
    ]
    matches.sort(key=lambda match: (-match.score, len(match.region.name), match.region.name))
    return view.make_hits(matches, limit)
