"""The asynchronous search API of one project. Blocking work runs on threads."""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

lazy import numpy

from deskmate.directories import get_project_data
from deskmate.llm.saved_servers import EmbeddingServers
from deskmate.search import lookup
from deskmate.search.index.database import IndexUnavailableError, open_database
from deskmate.search.index.embedder import Embedder
from deskmate.search.index.embeddings import EmbeddingIndex
from deskmate.search.index.scanner import Scanner
from deskmate.search.index.view import ProjectView, SearchScope
from deskmate.search.query import MAX_CHARS, Filters, parse_query, split_name
from deskmate.search.ranking import Similarities
from deskmate.search.results import Hit, SearchResults
from deskmate.storage.settings import Settings
lazy from deskmate.changes.workspace import Workspace
lazy from deskmate.llm.protocol import Provider
lazy from deskmate.project.root import Project
lazy from deskmate.storage.database import Database

# A search waits for the scan, then falls back to reading files: 2 s in total.
SCAN_TIMEOUT_SECONDS = 1.5
GREP_TIMEOUT_SECONDS = 0.5
EMBED_TIMEOUT_SECONDS = 1.0
_BACKGROUND_SCAN_SECONDS = 600.0
_MAX_COMPLETIONS = 12

# Takes a view and extra paths. Returns the hits and whether they are conclusive.
type _Lookup = Callable[[ProjectView, list[str]], tuple[list[Hit], bool]]


class ProjectIndex:
    def __init__(self, project: Project, provider: Provider, db: Database) -> None:
        self._project = project
        self._file = get_project_data(project.root) / "index.db"
        self._embedder = Embedder(
            EmbeddingServers(db, provider), Settings(db), Settings(db, str(project.root))
        )
        self.embeddings = EmbeddingIndex(project, self._file, self._embedder)
        self._scanner = Scanner(project, self._file, self._handle_scan_finished)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._turn_count = 0
        self._turn_scan: threading.Event | None = None  # set once a scan that began in this turn has ended

    def start(self) -> None:
        """Index in the background. Call it on the event loop, which will do the embedding."""
        self._loop = asyncio.get_running_loop()
        self._scanner.request_scan()

    def refresh(self) -> None:
        """Request a scan without waiting for it."""
        self._turn_scan = None
        self._scanner.request_scan()

    def pause(self) -> None:
        """Begin a turn: stop embedding, and rescan a large project. Each call needs its `resume`."""
        self.embeddings.pause()
        self._turn_count += 1
        self._turn_scan = self._start_turn_scan() if self._scanner.is_large_project else None

    def resume(self) -> None:
        self._turn_count = max(0, self._turn_count - 1)
        self.embeddings.resume()

    async def wait_until_current(self, timeout_seconds: float) -> bool:
        """Wait until the index matches the disk. Return False on timeout."""
        return await asyncio.to_thread(self._scanner.wait_for_scan, timeout_seconds)

    async def aclose(self) -> None:
        self._scanner.close()
        await self.embeddings.aclose()
        await self._embedder.aclose()

    async def search(
        self,
        query: str,
        workspace: Workspace,
        *,
        path: str | None = None,
        language: str | None = None,
        kind: str | None = None,
        limit: int = 8,
    ) -> SearchResults:
        """`path` is a file, directory or glob; `language` a name or suffix; `kind` a `Symbol.kind`."""
        return await self._search(query, workspace, Filters(path or "", language or "", kind or ""), limit)

    async def find_symbol(self, name: str, workspace: Workspace) -> SearchResults:
        """Return the definitions of `name` or `Class.name`, with `exact` set, or else search for it."""
        name, deadline = parse_query(name).text, time.monotonic() + SCAN_TIMEOUT_SECONDS

        def look_up(view: ProjectView, extra_paths: list[str]) -> tuple[list[Hit], bool]:
            hits = lookup.find_definitions(view, name, extra_paths, 8)
            return hits, bool(hits)

        scope = SearchScope(workspace.revision.states, keywords=tuple(filter(None, split_name(name))))
        results = await asyncio.to_thread(self._run_lookup, look_up, scope, deadline)
        if results.hits:
            return SearchResults(results.hits, results.partial, exact=True)
        return await self._search(name, workspace, Filters(), 8, deadline)

    async def complete_symbol(self, prefix: str) -> list[Hit]:
        """Return the symbols whose name or `Class.name` starts with `prefix`, without waiting for a scan."""
        prefix = parse_query(prefix).text
        look_up = partial(lookup.find_completions, prefix=prefix, limit=_MAX_COMPLETIONS)
        return await asyncio.to_thread(self._call_with_view, SearchScope(), look_up)

    async def compute_similarities(self, query: str, texts: Sequence[str]) -> list[float] | None:
        """Return each text's cosine similarity to `query`, or None if embeddings are unavailable."""
        model = await self._embedder.get_model()
        inputs = [text[:MAX_CHARS].strip() or "-" for text in (query, *texts)]
        vectors = await self._embedder.embed(model, inputs) if model else None
        return await asyncio.to_thread(_compute_dot_products, vectors) if vectors else None

    async def _search(
        self, text: str, workspace: Workspace, filters: Filters, limit: int, deadline: float | None = None
    ) -> SearchResults:
        deadline = deadline or time.monotonic() + SCAN_TIMEOUT_SECONDS
        query = parse_query(text)
        if not query.text:
            return SearchResults([])
        similarities: Similarities = {}
        if len(query.terms) > 1 and " " in query.text:
            similarities = await self.embeddings.find_similar(query.text, filters, EMBED_TIMEOUT_SECONDS)

        def look_up(view: ProjectView, extra_paths: list[str]) -> tuple[list[Hit], bool]:
            return lookup.find_hits(view, query, similarities, extra_paths, limit)

        scope = SearchScope(workspace.revision.states, filters, (*query.literals, *query.terms[:8]))
        if query.terms:
            return await asyncio.to_thread(self._run_lookup, look_up, scope, deadline)

        def search_files(view: ProjectView) -> SearchResults:
            """Read the files, because punctuation is not indexed."""
            extra_paths, is_complete = view.grep(SCAN_TIMEOUT_SECONDS + GREP_TIMEOUT_SECONDS)
            return SearchResults(look_up(view, extra_paths)[0], partial=not is_complete)

        return await asyncio.to_thread(self._call_with_view, scope, search_files)

    def _run_lookup(self, look_up: _Lookup, scope: SearchScope, deadline: float) -> SearchResults:
        # A large project is scanned once per turn instead of once per search.
        if self._scanner.is_large_project and self._turn_count:
            scan = self._turn_scan = self._turn_scan or self._start_turn_scan()
            if scan.wait(deadline - time.monotonic()):
                hits, is_conclusive = self._call_with_view(scope, lambda view: look_up(view, []))
                if is_conclusive:
                    return SearchResults(hits)
        is_current = self._scanner.wait_for_scan(deadline - time.monotonic())

        def search_view(view: ProjectView) -> SearchResults:
            if is_current and view.database:
                return SearchResults(look_up(view, [])[0])
            return SearchResults(look_up(view, view.grep(GREP_TIMEOUT_SECONDS)[0])[0], partial=True)

        return self._call_with_view(scope, search_view)

    def _start_turn_scan(self) -> threading.Event:
        finished = threading.Event()

        def scan() -> None:
            if self._scanner.wait_for_scan(_BACKGROUND_SCAN_SECONDS):
                finished.set()

        threading.Thread(target=scan, name="turn scan", daemon=True).start()
        return finished

    def _call_with_view[T](self, scope: SearchScope, function: Callable[[ProjectView], T]) -> T:
        try:
            with open_database(self._file) as database:
                return function(ProjectView(self._project, database, scope))
        except IndexUnavailableError:
            self._scanner.request_scan(urgent=True)
            return function(ProjectView(self._project, None, scope))

    def _handle_scan_finished(self) -> None:
        if self._loop:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self.embeddings.schedule_update)


def _compute_dot_products(vectors: list[list[float]]) -> list[float]:
    matrix = numpy.array(vectors)
    return [float(value) for value in matrix[1:] @ matrix[0]]
