"""Semantic search: embeddings of files and regions, computed while the application is idle."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

lazy import numpy

from deskmate.project.root import Project
from deskmate.search.document import Document
from deskmate.search.index.database import IndexUnavailableError, open_database
from deskmate.search.index.embedder import Embedder
from deskmate.search.index.view import ProjectView, SearchScope
from deskmate.search.query import Filters
from deskmate.search.ranking import Similarities
from deskmate.search.tokenizer import split_identifiers

IDLE_SECONDS = 5.0  # longer than a headless command runs outside its turn
_MAX_FILES = 5000
_MAX_FILES_WITH_REGION_VECTORS = 400  # above this, each file has only one vector
_REGIONS_PER_FILE = 24
_CHUNK_CHARS = 600
_BATCH_SIZE = 16
_MAX_NEAREST_FILES = 20
_MIN_SIMILARITY = 0.2

# A document, and the texts to embed by the first line of their region (0 for the file as a whole).
type _Chunks = tuple[Document, dict[int, str]]


class EmbeddingIndex:
    def __init__(self, project: Project, file: Path, embedder: Embedder) -> None:
        self._project = project
        self._file = file
        self._embedder = embedder
        self._task: asyncio.Task[None] | None = None
        self._lookups: set[asyncio.Task[Similarities]] = set()
        self._pause_count = 0
        self._is_stale = False

    def schedule_update(self) -> None:
        """Embed the files that lack vectors, after `IDLE_SECONDS` without a turn."""
        self._is_stale = True
        if not self._pause_count and (self._task is None or self._task.done() or self._task.cancelling()):
            self._task = asyncio.create_task(self._run_updates())

    def pause(self) -> None:
        self._pause_count += 1
        if self._task:
            self._task.cancel()

    def resume(self) -> None:
        self._pause_count = max(0, self._pause_count - 1)
        if self._task or self._is_stale:
            self.schedule_update()

    async def aclose(self) -> None:
        self.pause()
        for lookup in self._lookups:
            lookup.cancel()
        await asyncio.gather(*filter(None, [self._task, *self._lookups]), return_exceptions=True)

    async def find_similar(self, query: str, filters: Filters, timeout_seconds: float) -> Similarities:
        """Return the files nearest to `query`. Without vectors in the index, no request is sent."""
        # The task outlives the timeout, because Ollama aborts loading a model if the client disconnects.
        lookup = asyncio.create_task(self._look_up(query, filters))
        self._lookups.add(lookup)
        lookup.add_done_callback(self._lookups.discard)
        await asyncio.wait([lookup], timeout=timeout_seconds)
        return lookup.result() if lookup.done() and not lookup.cancelled() else {}

    async def _look_up(self, query: str, filters: Filters) -> Similarities:
        with suppress(IndexUnavailableError):
            model = await self._embedder.get_model() if await asyncio.to_thread(self._has_vectors) else None
            if model and (vectors := await self._embedder.embed(model, [query[:_CHUNK_CHARS]])):
                return await asyncio.to_thread(self._find_nearest, model.info.digest, vectors[0], filters)
        return {}

    async def embed_missing(self, *, throttle: bool = False) -> None:
        model = await self._embedder.get_model()
        if model is None:
            return
        paths, detailed = await asyncio.to_thread(self._find_unembedded, model.info.digest)
        while paths:
            started = time.monotonic()
            batch = await asyncio.to_thread(self._take_batch, paths, detailed)
            texts = [text for _, chunks in batch for text in chunks.values()]
            vectors = await self._embedder.embed(model, texts)
            if vectors is None:
                return
            await asyncio.to_thread(self._store_vectors, model.info.digest, batch, vectors)
            if throttle:  # a 50% duty cycle keeps the machine responsive
                await asyncio.sleep(time.monotonic() - started)

    async def _run_updates(self) -> None:
        while self._is_stale:
            await asyncio.sleep(IDLE_SECONDS)
            self._is_stale = False
            with suppress(IndexUnavailableError):
                await self.embed_missing(throttle=True)

    def _has_vectors(self) -> bool:
        with open_database(self._file) as database:
            return database.has_vectors()

    def _find_unembedded(self, digest: str) -> tuple[list[str], bool]:
        with open_database(self._file) as database:
            paths = database.find_unembedded(digest, _MAX_FILES)
            return paths, database.count_files() <= _MAX_FILES_WITH_REGION_VECTORS

    def _take_batch(self, paths: list[str], detailed: bool) -> list[_Chunks]:
        batch: list[_Chunks] = []
        with open_database(self._file) as database:
            view = ProjectView(self._project, database, SearchScope())
            while paths and sum(len(chunks) for _, chunks in batch) < _BATCH_SIZE:
                document = view.load_document(paths.pop(0))
                if document and not self._project.is_ignored(document.path):
                    batch.append((document, _build_chunks(document, view.load_text(document), detailed)))
        return batch

    def _store_vectors(self, digest: str, batch: list[_Chunks], vectors: list[list[float]]) -> None:
        with open_database(self._file) as database:
            for document, chunks in batch:
                own, vectors = vectors[: len(chunks)], vectors[len(chunks) :]
                database.store_vectors(document, digest, list(chunks), numpy.array(own, "<f4").tobytes())

    def _find_nearest(self, digest: str, query: list[float], filters: Filters) -> Similarities:
        query_vector = numpy.array(query, "<f4")
        scored = []
        with open_database(self._file) as database:
            for path, starts, data in database.iterate_vectors(digest):
                if len(data) == query_vector.nbytes * len(starts) and filters.accepts_file(path):
                    matrix = numpy.frombuffer(data, "<f4").reshape(len(starts), -1)
                    scored.append((path, starts, (matrix @ query_vector).tolist()))
        best = sorted((max(values) for _, _, values in scored), reverse=True)
        # Similarity ranges differ between models, so normalize against the score at the cut-off rank.
        floor = max([_MIN_SIMILARITY, *best[_MAX_NEAREST_FILES : _MAX_NEAREST_FILES + 1]])
        return {
            path: {
                start: max(0, value - floor) / (best[0] - floor)
                for start, value in zip(starts, values, strict=True)
            }
            for path, starts, values in scored
            if max(values) > floor
        }


def _build_chunks(document: Document, text: str, detailed: bool) -> dict[int, str]:
    names = dict.fromkeys(r.name for r in sorted(document.regions, key=lambda r: bool(r.parent)) if r.name)
    first_lines = text.split("\n", 60)[:60]
    head = [line for line in first_lines if not line.startswith(("import ", "from ", "#include"))]
    name_words = split_identifiers(", ".join(names))[: _CHUNK_CHARS // 2]
    summary = f"{split_identifiers(document.path)}: {name_words}. {split_identifiers(' '.join(head))}"
    chunks = {0: summary[:_CHUNK_CHARS]}
    if detailed and len(document.regions) > 1:
        lines = text.split("\n")
        for region in sorted(document.regions, key=lambda r: -len(r.terms))[:_REGIONS_PER_FILE]:
            code = " ".join(lines[region.start - 1 : region.end])[: 2 * _CHUNK_CHARS]
            chunks[region.start] = split_identifiers(f"{region.parent or ''} {code}")[:_CHUNK_CHARS]
    return chunks
