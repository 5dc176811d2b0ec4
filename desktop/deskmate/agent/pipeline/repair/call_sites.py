"""Extend a candidate to the code that it breaks, which the request did not name."""

import asyncio

from deskmate.agent.pipeline.generate.edits import describe_symbol
from deskmate.agent.pipeline.generate.rewrites import rewrite_region
from deskmate.agent.pipeline.localize import read_sources
from deskmate.agent.pipeline.plan import Step
from deskmate.agent.pipeline.regions import CodeRegion
from deskmate.agent.pipeline.verify import VerificationResult
from deskmate.execution.testing.results import FileTexts
from deskmate.syntax.source_file import SourceFile, SourceLocation

_MAX_CALL_SITES = 12
_MAX_STATEMENT_LINES = 8


async def update_call_sites(
    step: Step, texts: FileTexts, result: VerificationResult, changed: SourceLocation
) -> FileTexts:
    """Rewrite each statement that has a new diagnostic, unless the candidate's own lines have one."""
    diagnostics = {(each.path, each.line - 1): each.message for each in result.diagnostics or ()}
    originals = await asyncio.to_thread(read_sources, step.turn.workspace, [path for path, _ in diagnostics])
    old_lines = {source.path: set(source.lines) for source in originals}
    sources = {source.path: source for source in originals}
    sources |= {path: SourceFile(path, text or "") for path, text in texts.items()}
    if not 0 < len(diagnostics) <= _MAX_CALL_SITES or any(
        path not in old_lines or old_lines[path].isdisjoint(sources[path].lines[row : row + 1])
        for path, row in diagnostics
    ):
        return texts
    source, updated = sources[changed.source.path], dict(texts)
    names = [changed.name] if changed.name else [each.name for each in source.locations if each.name]
    context = "".join(describe_symbol(source, name, 1) for name in names)
    for (path, row), message in sorted(diagnostics.items(), reverse=True):  # so that rows stay valid
        rows = sources[path].find_statement(row)
        region = CodeRegion(sources[path], rows if len(rows) <= _MAX_STATEMENT_LINES else [row])
        note = f"Only adapt this use, which now has an error: {message}"
        if not (rewritten := await rewrite_region(step, region, context=context, note=note)):
            return texts
        sources[path], updated[path] = rewritten, rewritten.text
    return await step.complete_imports(updated)
