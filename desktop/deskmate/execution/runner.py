"""Run a session's code, and convert its file effects to pending changes."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from deskmate.changes.history import History
from deskmate.changes.workspace import Workspace
from deskmate.errors import DeskmateError
from deskmate.execution.effects import classification, discarded
from deskmate.execution.effects.classification import Effects
from deskmate.execution.effects.proposal import Proposal
from deskmate.execution.environment import build_variables, find_interpreter
from deskmate.execution.file_tree import diff_stats, force_read, is_file, remove_path, stat_path
from deskmate.execution.images import save_images, scan_images, select_images
from deskmate.execution.launcher import Launcher
from deskmate.execution.limits import Limits
from deskmate.execution.mirror.cleanup import make_deletable, remove_unused_data
from deskmate.execution.mirror.ignored import IgnoreMatcher, is_package_path
from deskmate.execution.mirror.mirror import Mirror, get_layer_directory
from deskmate.execution.mirror.planner import MirrorPlan, MirrorPlanner
from deskmate.execution.output import OutputBuffer
from deskmate.execution.process import Command, ExitStatus, run_process
from deskmate.execution.report import describe_hidden_paths, explain_sandbox_errors, format_report
from deskmate.execution.sandbox.bubblewrap import find_sandbox_problem, supports_overlay
from deskmate.execution.sandbox.overlay import Overlay
from deskmate.execution.spec import CodeRun, RunOptions, RunPlan, RunResult, resolve_language
from deskmate.formatting import format_list, format_size
from deskmate.project.paths import get_parents
from deskmate.project.root import MAX_FILE_BYTES, FileState
from deskmate.storage.database import Database
from deskmate.storage.settings import Settings

MAX_OUTPUTS = 50

type _Outcome = tuple[ExitStatus, Effects, list[Path]]


class Runner:
    def __init__(self, workspace: Workspace, db: Database, session_id: str) -> None:
        self.limits = Limits()
        self.run_count = 0
        self.workspace = workspace
        self._project = workspace.project
        self._db = db
        self._session_id = session_id
        self._stop: threading.Event | None = None  # of the latest run

    def plan_run(self, run: CodeRun) -> RunPlan:
        """Select the interpreter and isolation. Blocks; raises if the interpreter is missing."""
        variables = self.build_variables(RunOptions())
        return RunPlan(find_interpreter(_normalize_language(run), variables), self._isolated)

    async def run_code(
        self, run: CodeRun, options: RunOptions, on_output: Callable[[str], None]
    ) -> RunResult:
        """`on_output` is called on the event loop. Cancellation returns after every process has exited."""
        loop, stop = asyncio.get_running_loop(), threading.Event()
        self._stop = stop

        output = OutputBuffer(lambda text: loop.call_soon_threadsafe(on_output, text))
        work = loop.run_in_executor(None, self._run_blocking, run, options, output, stop)
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            stop.set()
            with contextlib.suppress(DeskmateError):
                await work
            raise

    def keep_output(self, path: str) -> None:
        """Make a file of the private layer a pending change. Blocks."""
        with self._use_mirror():
            file = self._mirror.get_private_file(path) or self._find_overlay_file(path)
            if file is None:
                raise DeskmateError(f"{path} is no longer there. Run the code again to make it.")
            if file.stat().st_size > MAX_FILE_BYTES:
                raise DeskmateError(
                    f"{path} is larger than the limit of {format_size(MAX_FILE_BYTES)}. Use Run directly."
                )
            state = FileState(force_read(file), 0o755 if file.stat().st_mode & 0o100 else 0o644)
        if refused := self.workspace.apply_states({path: state}):
            raise DeskmateError(refused[path])

    @contextlib.contextmanager
    def replicate_mirror(
        self, target: Mirror, git_timeout_seconds: float, stop: threading.Event
    ) -> Generator[MirrorPlan]:
        """Make `target` hold what a run would see. No run starts before the context exits. Blocks."""
        has_private_files = self.layer.exists()
        with self._use_mirror() if has_private_files else self._mirror.lock:
            plan = self._planner.build_plan(self.workspace.revision.states, git_timeout_seconds)
            target.sync_files(plan, stop)
            if has_private_files:
                self._mirror.sync_files(plan, stop)
                self._mirror.copy_private_files(target.root)
            yield plan

    @cached_property
    def layer(self) -> Path:
        return get_layer_directory(self._session_id)

    def close(self) -> None:
        """Stop any run and release the mirror. Blocks if the session has run code."""
        if self._stop:
            self._stop.set()
        if "_mirror" in vars(self):
            with self._mirror.lock, contextlib.suppress(OSError):  # the next session repeats the cleanup
                self._mirror.release_slot()
                make_deletable(self.layer)
                remove_unused_data()

    @cached_property
    def _isolated(self) -> bool:
        return find_sandbox_problem() is None

    @cached_property
    def _planner(self) -> MirrorPlanner:
        return MirrorPlanner(self._project, self._isolated, supports_overlay)

    @cached_property
    def _mirror(self) -> Mirror:
        kind: Literal["sandbox", "copy"] = "sandbox" if self._isolated else "copy"
        return Mirror(self._project.root, self._session_id, kind, self._planner.is_listing_cacheable)

    @contextlib.contextmanager
    def _use_mirror(self) -> Generator[None]:
        with self._mirror.lock:
            try:
                self._mirror.acquire_slot()
                yield
            except DeskmateError:
                raise
            except Exception as error:
                with contextlib.suppress(OSError):
                    self._mirror.release_slot()  # forces a full scan at the next use
                if isinstance(error, OSError):
                    raise DeskmateError(f"The working copy for runs could not be used: {error}") from error
                raise

    def build_variables(self, options: RunOptions) -> dict[str, str]:
        selected = Settings(self._db, str(self._project.root)).get("environment")
        network = options.network or not self._isolated
        return build_variables(self._project, selected, network=network, inherit_all=options.direct)

    def _run_blocking(
        self, run: CodeRun, options: RunOptions, output: OutputBuffer, stop: threading.Event
    ) -> RunResult:
        run, variables = replace(run, language=_normalize_language(run)), self.build_variables(options)
        interpreter, layer = find_interpreter(run.language, variables), self.layer
        self.run_count += 1
        self.workspace.refresh()
        if options.direct and self.workspace.revision:
            raise DeskmateError("Accept or reject the pending changes before running on the real folder.")
        with self._use_mirror():
            launcher = Launcher(run, interpreter, variables, self._project, layer)
            earlier_images = scan_images(layer)
            if options.direct:
                status, effects, image_files = self._run_directly(launcher, output, stop)
            else:
                status, effects, image_files = self._run_on_mirror(launcher, output, stop, options.network)
            image_files += [layer / path for path in sorted(diff_stats(earlier_images, scan_images(layer)))]
            images = save_images(image_files, self._session_id)
        if status.reason:
            effects.notes.insert(0, f"The run was ended because {status.reason}.")
        text, excerpt = (
            text.replace(str(self._mirror.root), str(self._project.root))
            for text in (output.get_text(), output.get_excerpt())
        )
        return RunResult(
            status.exit_code,
            text,
            format_report(status, excerpt, effects, len(images), options.direct),
            tuple(effects.changed),
            tuple(images),
            tuple(effects.outputs[:MAX_OUTPUTS]),
            tuple(effects.notes),
            tuple(effects.discarded),
        )

    def _run_on_mirror(
        self, launcher: Launcher, output: OutputBuffer, stop: threading.Event, network: bool
    ) -> _Outcome:
        mirror = self._mirror
        plan = self._planner.build_plan(self.workspace.revision.states, launcher.git_timeout_seconds)
        mirror.sync_files(plan, stop)
        earlier = mirror.list_private_files()
        if self._isolated:
            prepare: contextlib.AbstractContextManager[Command] = contextlib.nullcontext(
                launcher.build_sandbox_command(mirror.root, plan, network)
            )
            scan_outside = partial(discarded.scan_private_directories, launcher.layer)
        else:
            prepare = launcher.prepare_copy_command(mirror.root)
            scan_outside = partial(discarded.scan_beside_copy, mirror.root)
        with prepare as command:
            outside_before = scan_outside()
            status = run_process(command, output, self.limits, stop)
        outside = {path: entry for path, entry in scan_outside().items() if outside_before.get(path) != entry}

        written = mirror.scan_changes()
        for directory, overlay in launcher.overlays.items():
            written |= {f"{directory}/{path}": entry for path, entry in overlay.scan_changes().items()}
            earlier |= {f"{directory}/{path}": entry for path, entry in overlay.list_files().items()}
        overlay_prefixes = tuple(f"{directory}/" for directory in launcher.overlays)

        def locate(path: str) -> Path:
            for directory, overlay in launcher.overlays.items():
                if path.startswith(f"{directory}/"):
                    return overlay.upper / path.removeprefix(f"{directory}/")
            return mirror.root / path  # an absolute path, as in `outside`, stays as it is

        classified = classification.classify_writes(written, plan, self._project, mirror.root)
        if not status.reason:
            proposal = Proposal(self.workspace, plan, self.limits, locate)
            effects = proposal.submit_changes(written, classified, earlier, outside)
        else:
            dropped = ["Its file changes were dropped, as they may be half done."]
            effects = Effects(discarded=dropped if classified.proposed else [])
        changed = set(effects.changed)
        private = [path for path in classified.private if path not in changed]
        mirror.mark_private(path for path in private if not path.startswith(overlay_prefixes))
        effects.outputs = classification.select_outputs(private, written, plan.hidden)
        effects.discarded[:0] = discarded.describe_private_effects(
            written, classified, plan, changed, self._project.root, locate
        )
        effects.discarded += discarded.describe_outside_writes(outside, launcher.layer, mirror.root)
        effects.notes += describe_hidden_paths(launcher.run.code, output.get_excerpt(), plan)
        if self._isolated and status.exit_code:
            effects.notes += explain_sandbox_errors(output.get_excerpt(), network, plan)
        elif not self._isolated and plan.bound:
            names = format_list(plan.bound)
            effects.notes.append(f"Too large to copy, so the run used the real {names}.")
        created = [path for path in (*classified.proposed, *classified.private) if is_file(written[path])]
        return status, effects, list(map(locate, select_images(created)))

    def _run_directly(self, launcher: Launcher, output: OutputBuffer, stop: threading.Event) -> _Outcome:
        root, before = self._project.root, self._planner.build_plan({})
        self._mirror.sync_files(before, stop)
        limits = replace(self.limits, timeout_seconds=self.limits.direct_timeout_seconds)
        status = run_process(launcher.build_direct_command(), output, limits, stop)
        # Private package changes of earlier runs would shadow the newly installed packages.
        self._mirror.unmark_private(is_package_path)
        for directory in before.overlaid:
            remove_path(Overlay(launcher.layer, root / directory).directory)
        after = self._planner.build_plan({})
        changes, notes = classification.collect_disk_changes(
            before, after, IgnoreMatcher(root), self._mirror.root, self._project, limits
        )
        label = next((line.strip() for line in launcher.run.code.splitlines() if line.strip()), "")
        History(self._project, self._db).record(changes, f"Run directly: {label[:80]}", self._session_id)
        written = sorted(diff_stats(before.entries, after.entries))
        image_files = [root / path for path in select_images(written)]
        return status, Effects([change.path for change in changes], notes=notes), image_files

    def _find_overlay_file(self, path: str) -> Path | None:
        for directory in get_parents(path):
            upper = Overlay(self.layer, self._project.root / directory).upper
            file = upper / path.removeprefix(f"{directory}/")
            if is_file(stat_path(file)) and os.path.realpath(file) == str(file):
                return file
        return None


def _normalize_language(run: CodeRun) -> str:
    return resolve_language(run.language) or run.language
