"""Score files and their regions separately: a path match does not identify a region."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from deskmate.search.document import Document, Region
from deskmate.search.query import Filters, Query
from deskmate.search.tokenizer import tokenize
from deskmate.syntax.languages import ROLE_WEIGHTS, FileRole, get_file_role

# Embedding similarities from 0 to 1, by path, then by a region's first line (0 for the whole file).
type Similarities = Mapping[str, Mapping[int, float]]
type _Literals = dict[Region, tuple[float, str]]

# A text that repeats every query term scores about 1. The other weights are on that scale.
_FILE_WEIGHT = 1.5
_IN_PATH = 0.5
_IN_SOME_NAME = 0.25
_IN_OWN_NAME = 0.6
_WHOLE_NAME = 0.5
_IN_PARENT_NAME = 0.25
_ADJACENT_TERMS = 0.25
_FILE_SIMILARITY = 0.8
_REGION_SIMILARITY = 0.4
_DEFINITION = 2.0
_EXACT_STRING = 1.6
_NAMED_FILE = 3.0
_GUESSED_TERM = 0.4

_ROLE_WORDS: dict[FileRole, set[str]] = {
    "test": set(tokenize("test spec").split()),
    "docs": set(tokenize("docs readme guide tutorial changelog example").split()),
}
_REGIONS_PER_FILE = 8
_FILES_WITH_EXACT_STRING = 12
_REGION_DECAY = 0.85  # so that one file does not fill the list with its weaker regions


@dataclass
class Match:
    document: Document
    region: Region
    score: float
    weights: Mapping[str, float] = field(default_factory=dict)
    literal: str = ""

    def find_best_line(self, lines: list[str]) -> int:
        """Return the index in `lines` of the best match for the query."""

        def score_line(index: int) -> tuple[bool, float]:
            line_terms = tokenize(lines[index])
            literal = bool(self.literal) and self.literal.partition("\n")[0] in lines[index]
            return literal, sum(weight for term, weight in self.weights.items() if term in line_terms)

        has_choice = len(lines) > 1 and (self.weights or self.literal)
        return max(range(len(lines)), key=score_line) if has_choice else 0


def compute_term_weights(
    frequencies: Mapping[str, int], file_count: int, guessed: Collection[str]
) -> dict[str, float]:
    """Return IDF weights that sum to 1 without the `guessed` terms. Keys are padded with spaces."""
    idf = {term: math.log(1 + (file_count + 1) / (count + 1)) for term, count in frequencies.items()}
    total = sum(value for term, value in idf.items() if term not in guessed) or sum(idf.values())
    return {
        f" {term} ": value / total * (_GUESSED_TERM if term in guessed else 1) for term, value in idf.items()
    }


def matches_qualifier(qualifier: str, region: Region, path: str) -> bool:
    """Return whether `qualifier`, the `Stock` of `Stock.consume`, is the class, module or directory."""
    path_parts = path.lower().rpartition(".")[0].split("/")
    return qualifier in ("", "self", "this", (region.parent or "").lower(), *path_parts)


@dataclass
class Ranker:
    query: Query
    weights: Mapping[str, float]
    filters: Filters
    similarities: Similarities
    read_text: Callable[[Document], str]

    def rank(self, documents: list[Document]) -> list[Match]:
        files = [(document, self._match_document(document, {})) for document in documents]
        files.sort(key=lambda file: -file[1][0].score if file[1] else 0)
        # Matching literals requires reading the file, so stop after enough files have matched.
        matches, remaining_count = [], _FILES_WITH_EXACT_STRING
        for document, file_matches in files:
            if remaining_count and (literals := self._find_literals(document)):
                file_matches, remaining_count = self._match_document(document, literals), remaining_count - 1
            matches += file_matches
        return sorted(matches, key=lambda match: (-match.score, match.document.path))

    def _match_document(self, document: Document, literals: _Literals) -> list[Match]:
        regions = [region for region in document.regions if self.filters.accepts_kind(region.kind)]
        named = next((end for end in self.query.files if f"/{document.path.lower()}".endswith(f"/{end}")), "")
        matches = self._match_regions(document, regions, named, literals)
        similarity = max(self.similarities.get(document.path, {}).values(), default=0)
        file_score = _FILE_WEIGHT * self._score_file(document) + _FILE_SIMILARITY * similarity
        file_score += _NAMED_FILE * bool(named)
        in_path = any(term in document.path_terms for term in self.weights)
        if not matches and regions and (named or similarity or in_path):
            matches = [Match(document, regions[0], 0)]
        role = get_file_role(document.path)
        is_requested = named or _ROLE_WORDS.get(role, set()).intersection(self.query.terms)
        # In a file with many regions, one is likely to match by chance.
        size_penalty = 0.05 * math.log1p(len(document.regions) / 30)
        prior = (1 if is_requested else ROLE_WEIGHTS[role]) * (1 - size_penalty)
        for rank, match in enumerate(matches):
            match.score = (match.score + file_score) * prior * _REGION_DECAY**rank
        return matches

    def _match_regions(
        self, document: Document, regions: list[Region], named: str, literals: _Literals
    ) -> list[Match]:
        weights = {t: w for t, w in self.weights.items() if t in document.body or t in document.names}
        if named:
            # "in pantry/prices.py" selects the file; the remaining terms select the region.
            rest = tokenize(self.query.text.lower().replace(named, " "))
            weights = {t: w for t, w in weights.items() if t in rest or t not in document.path_terms}
        pairs = [pair for pair in self.query.pairs if pair in document.body]
        similarities = self.similarities.get(document.path, {})
        matches = []
        for region in regions:
            bonus, literal = literals.get(region, (0.0, ""))
            similarity = similarities.get(region.start, 0)
            bonus += self._score_definition(region, document) + _REGION_SIMILARITY * similarity
            if score := self._score_region(region, weights, pairs) + bonus:
                matches.append(Match(document, region, score, weights, literal))
        return sorted(matches, key=lambda match: -match.score)[:_REGIONS_PER_FILE]

    def _score_file(self, document: Document) -> float:
        """BM25 of the text, and a fixed amount for a term in the path or in a symbol's name."""
        damping = 0.6 + len(document.body) / 4300
        score = 0.0
        for term, weight in self.weights.items():
            count = document.body.count(term)
            in_path = term in document.path_terms or (len(term) > 5 and term.strip() in document.path.lower())
            bonus = _IN_PATH * in_path + _IN_SOME_NAME * (term in document.names)
            score += weight * (count / (count + damping) + bonus)
        return score

    def _score_region(self, region: Region, weights: Mapping[str, float], pairs: list[str]) -> float:
        damping = 0.5 + len(region.terms) / 800
        score = in_name = 0.0
        for term, weight in weights.items():
            if count := region.terms.count(term):
                score += weight * count / (count + damping)
            if term in region.name_terms:
                in_name += weight
        if in_name:
            own = tokenize(region.name).split()
            covered = sum(f" {term} " in weights for term in own) / max(len(own), 1)
            score += in_name * (_IN_OWN_NAME + _WHOLE_NAME * covered**2)
        if not score:
            return 0
        if region.parent:
            parent = tokenize(region.parent)
            in_parent = sum(w for t, w in weights.items() if t in parent and t not in region.name_terms)
            score += _IN_PARENT_NAME * in_parent
        pair_count = sum(pair in region.terms for pair in pairs)
        return score + _ADJACENT_TERMS * pair_count / max(len(self.query.pairs), 2)

    def _score_definition(self, region: Region, document: Document) -> float:
        for name, qualifier in self.query.names:
            if name == region.name.lower() and region.kind != "section":
                if not matches_qualifier(qualifier, region, document.path):
                    return _DEFINITION / 8
                return _DEFINITION if region.name in self.query.text else _DEFINITION / 2
        return 0

    def _find_literals(self, document: Document) -> _Literals:
        """Return the bonus and the literal for each innermost region that contains a query literal."""
        bonuses: _Literals = {}
        for literal in self.query.literals:
            literal_terms = tokenize(literal)
            # A single lower-case word is already scored as a term.
            if literal.isalpha() and literal.islower() and literal.isascii():
                continue
            if literal_terms.strip() and "\n" not in literal and literal_terms not in document.body:
                continue
            bonus = _EXACT_STRING if literal == self.query.text else _EXACT_STRING / 2
            line = 1
            for before in self.read_text(document).split(literal, 2 * _REGIONS_PER_FILE)[:-1]:
                line += before.count("\n")
                enclosing = [region for region in document.regions if region.start <= line <= region.end]
                # A comment above a symbol is outside its lines.
                for region in enclosing[-1:] or [r for r in document.regions if r.start > line][:1]:
                    bonuses[region] = max(bonuses.get(region, (0.0, "")), (bonus, literal))
                line += literal.count("\n")
        return bonuses
