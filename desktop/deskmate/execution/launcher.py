"""Build the command of one run: in the sandbox, on an unsandboxed mirror, or on the project itself."""

import contextlib
import os
import re
import tempfile
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from deskmate.directories import RESOURCES
from deskmate.execution.file_tree import make_directory, remove_path
from deskmate.execution.mirror.planner import MirrorPlan
from deskmate.execution.mirror.relocation import replace_root
from deskmate.execution.monorepo import link_parent_modules
from deskmate.execution.process import Command
from deskmate.execution.sandbox import toolchains
from deskmate.execution.sandbox.bubblewrap import Sandbox, supports_overlay
from deskmate.execution.sandbox.overlay import Overlay
from deskmate.execution.sandbox.parent_mounts import mount_parent_directories
from deskmate.execution.script import Script, add_python_command, write_script
from deskmate.execution.spec import CodeRun
from deskmate.project.root import FileState, Project

_SUPPORT = RESOURCES / "runs"
MOUNT_ROOT = Path("/run/deskmate")


@dataclass
class Launcher:
    run: CodeRun
    interpreter: str
    variables: dict[str, str]
    project: Project
    layer: Path
    base_layer: Path | None = None  # another layer, whose overlay writes are visible but not modified
    overlays: dict[str, Overlay] = field(default_factory=dict)  # by project-relative directory

    def __post_init__(self) -> None:
        self.root = self.project.root
        self.layer.mkdir(parents=True, exist_ok=True)
        for name in ("code", "plots", "shm"):
            remove_path(self.layer / name)
            make_directory(self.layer, name)
        self.plots = self.layer / "plots"

    @property
    def git_timeout_seconds(self) -> float:
        """The time limit for scanning git histories. A repository is hidden until its scan completes."""
        return 20 if re.search(r"\bgit\b", self.run.code) else 2

    def build_direct_command(self) -> Command:
        script = self._prepare_script(self.root, self.layer, _SUPPORT)
        return Command(script.arguments, self.root, self.variables, script.stdin_path)

    @contextlib.contextmanager
    def prepare_copy_command(self, copy: Path) -> Generator[Command]:
        link_parent_modules(self.root, copy)
        with contextlib.ExitStack() as stack:
            alias = copy
            if re.search(r"\s", str(copy)):  # the code may not have quoted the path that it replaces
                link_directory = stack.enter_context(tempfile.TemporaryDirectory())
                with contextlib.suppress(OSError):
                    Path(link_directory, "project").symlink_to(copy, target_is_directory=True)
                    alias = Path(link_directory, "project")
            in_code = Path(alias).as_posix() if self.run.language != "shell" else alias
            self.run = replace(self.run, code=replace_root(self.run.code, self.root, in_code))
            self.interpreter = replace_root(self.interpreter, self.root, copy)
            self.variables = {
                **{name: replace_root(value, self.root, copy) for name, value in self.variables.items()},
                "DESKMATE_PROJECT": str(self.root),
                "DESKMATE_COPY": str(copy),
                "GIT_CEILING_DIRECTORIES": str(copy.parent),
            }
            script = self._prepare_script(copy, self.layer, _SUPPORT)
            yield Command(script.arguments, copy, self.variables, script.stdin_path)

    def build_sandbox_command(self, copy: Path, plan: MirrorPlan, network: bool) -> Command:
        sandbox = self.build_sandbox(copy, plan, network)
        sandbox.bind_writable(self.plots, MOUNT_ROOT / "plots")
        script = self._prepare_script(self.root, MOUNT_ROOT, MOUNT_ROOT / "support")
        arguments = sandbox.build_command(script.arguments, self.root)
        return Command(arguments, self.layer, self.variables, script.stdin_path, sandboxed=True)

    def build_sandbox(self, copy: Path, plan: MirrorPlan, network: bool) -> Sandbox:
        sandbox = Sandbox(self.layer, network)
        sandbox.bind_writable(copy, self.root)
        for home in sandbox.homes:
            if not home.is_relative_to(self.root):
                self._mount_caches(sandbox, home, os.listdir(copy))
        for path in toolchains.list_toolchain_paths(sandbox.homes, self.variables, self.interpreter):
            sandbox.expose_path(path, exclude=self.root)
        self._mount_large_paths(sandbox, plan)
        python_prefix = self.variables.get("VIRTUAL_ENV")
        mount_parent_directories(sandbox, self.project, plan, python_prefix, self.git_timeout_seconds)
        sandbox.bind_read_only(_SUPPORT, MOUNT_ROOT / "support")
        sandbox.bind_read_only(self.layer / "code", MOUNT_ROOT / "code")
        self.variables |= {"HOME": str(sandbox.home), "TMPDIR": "/tmp"}
        self.variables["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"  # the project is a mount point
        return sandbox

    def _prepare_script(self, project: Path, layer: Path, support: Path) -> Script:
        """`project`, `layer` and `support` are the paths as the run sees them."""
        imports = [support, project] if self.run.language == "python" else [support]
        inherited = filter(None, [self.variables.get("PYTHONPATH")])
        self.variables["PYTHONPATH"] = os.pathsep.join([*map(str, imports), *inherited])
        if not re.search(r"[>|]|subprocess|child_process", self.run.code):  # no colours in a file or a pipe
            self.variables |= {"PY_COLORS": "1", "CARGO_TERM_COLOR": "always"}
        self.variables["DESKMATE_PLOTS"] = str(layer / "plots")
        add_python_command(self.variables, self.layer / "code", layer / "code")
        return write_script(self.run, self.interpreter, self.layer / "code", layer / "code")

    def _mount_caches(self, sandbox: Sandbox, home: Path, top_names: list[str]) -> None:
        toolchains.copy_settings(home, sandbox.homes[home])
        for path in dict.fromkeys(toolchains.select_caches(self.run.code, top_names)):
            if not os.path.isdir(real := home / path):
                continue
            if supports_overlay(real):
                self._mount_overlay(sandbox, real, {})
            else:
                mount_point = MOUNT_ROOT / "caches" / real.relative_to("/")
                sandbox.bind_read_only(real, mount_point)
                toolchains.link_cache(real, mount_point, make_directory(sandbox.homes[home], path))

    def _mount_overlay(self, sandbox: Sandbox, real: Path, patch: Mapping[str, FileState | None]) -> Overlay:
        overlay, base_upper = Overlay(self.layer, real), None
        if self.base_layer and (base := Overlay(self.base_layer, real)).upper.exists():
            base.prepare_mount(patch)  # drops the writes that the real files have outdated
            base_upper = base.upper
        overlay.prepare_mount(patch, base_upper)
        sandbox.add_overlay(overlay)
        return overlay

    def _mount_large_paths(self, sandbox: Sandbox, plan: MirrorPlan) -> None:
        states = {**dict.fromkeys(plan.hidden), **plan.pending}
        for directory in plan.overlaid:
            prefix = f"{directory}/"
            patch = {p.removeprefix(prefix): state for p, state in states.items() if p.startswith(prefix)}
            self.overlays[directory] = self._mount_overlay(sandbox, self.root / directory, patch)
        for path in plan.bound:
            if path not in plan.pending:
                sandbox.bind_read_only(self.root / path)
        for path in plan.hidden:
            if path.startswith(tuple(f"{directory}/" for directory in plan.bound)):
                sandbox.mask_path(self.root / path)
