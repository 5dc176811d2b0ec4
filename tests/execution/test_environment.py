import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from deskmate.errors import DeskmateError
from deskmate.execution.environment import list_environments
from deskmate.execution.mirror import planner
from deskmate.execution.spec import CodeRun
from deskmate.storage.settings import Settings

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed.")

FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {!r}) if name == "app" else None
sys.meta_path.append(Finder)
"""


def make_environment(prefix):
    """Return its site-packages directory."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    return next(prefix.glob("lib/*/site-packages"))


async def test_only_allowed_variables_reach_a_run(session, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    monkeypatch.setenv("SSH_AUTH_SOCK", "hunter2")
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:hunter2@example.com/simple")
    monkeypatch.setenv("TZ", "Europe/Oslo")
    output = await session.get_output("env; cat /proc/$PPID/environ", network=True)
    assert "TZ=Europe/Oslo" in output
    assert "PIP_INDEX_URL=https://example.com/simple" in output
    assert "hunter2" not in output


async def test_the_app_environment_is_never_used_even_when_activated(session, project, tmp_path, monkeypatch):
    make_environment(app_prefix := tmp_path / "ours")
    monkeypatch.setattr(sys, "prefix", str(app_prefix))
    monkeypatch.setenv("VIRTUAL_ENV", str(app_prefix))
    monkeypatch.setenv("PATH", f"{app_prefix}/bin:{os.environ['PATH']}")
    assert str(app_prefix) not in session.runner.plan_run(CodeRun("python", "")).interpreter
    for direct in (False, True):
        assert str(app_prefix) not in await session.get_output(
            "which python python3; echo $VIRTUAL_ENV", direct=direct
        )
    assert list_environments(project) == []


async def test_the_project_s_environment_is_used_even_if_the_app_runs_in_it(
    session, project_root, monkeypatch
):
    (make_environment(project_root / ".venv") / "dependency.py").write_text("print('found')")
    monkeypatch.setattr(sys, "prefix", str(project_root / ".venv"))
    assert session.runner.plan_run(CodeRun("py", "")).interpreter == str(project_root / ".venv/bin/python")
    assert await session.get_output("import dependency", "python") == "found"
    assert await session.get_output("python -c 'import dependency'") == "found"


async def test_packages_are_compiled_once_and_the_project_on_every_run(session, project_root, write, size):
    (make_environment(project_root / ".venv") / "dependency.py").write_text("")
    write({"own.py": "print(1)"})
    load = "touch own.py; python -c 'import dependency, own'"
    assert await session.get_output(f"{load}; echo -n 'print(2)' > own.py; {load}") == "1\n2"
    assert "dependency" in await session.get_output("ls .venv/lib/*/site-packages/__pycache__")
    assert not list(project_root.rglob("__pycache__"))


async def test_the_user_can_pick_a_conda_environment(session, project, db, user_home, project_root):
    make_environment(project_root / ".venv")
    make_environment(conda := user_home / "elsewhere/science")
    (conda / "conda-meta").mkdir()
    (user_home / ".conda").mkdir()
    (user_home / ".conda/environments.txt").write_text(f"{conda}\n/no/longer/there\n")
    choices = list_environments(project)
    assert [choice.name for choice in choices] == [".venv", "science"]
    Settings(db, str(project.root)).set("environment", choices[1].path)
    assert await session.get_output("echo $CONDA_PREFIX; which python") == f"{conda}\n{conda}/bin/python"
    shutil.rmtree(conda)
    with pytest.raises(DeskmateError, match="science has no working Python"):
        session.runner.plan_run(CodeRun("python", ""))


@pytest.mark.parametrize("style", ["path", "finder"])
@pytest.mark.parametrize("place", ["inside", "inside and too large", "outside"])
async def test_an_editable_install_runs_the_pending_code(
    open_session, project_root, user_home, tmp_path, write, monkeypatch, style, place
):
    monkeypatch.setenv("DESKMATE_HOME", str(tmp_path / "Application Support"))
    prefix = user_home / "env" if place == "outside" else project_root / ".venv"
    packages = make_environment(prefix)
    monkeypatch.setenv("VIRTUAL_ENV", str(prefix))
    if "large" in place:
        for name in ("MAX_MIRRORED_PACKAGES", "MAX_COPY"):
            monkeypatch.setattr(planner, name, (0, 0))
    write({"src/app/__init__.py": "from app.word import WORD", "src/app/word.py": "WORD = 'disk'"})
    write({"bin/app": f"#!{prefix}/bin/python\nimport app; print(app.WORD)"}, root=prefix)
    finder = FINDER.format(f"{project_root}/src/app/__init__.py")
    link = f"{project_root}/src" if style == "path" else "import __editable___app_finder"
    write({"app.pth": link, "__editable___app_finder.py": finder}, root=packages)
    session = open_session()
    session.workspace.write("src/app/word.py", "WORD = 'pending'")
    assert await session.get_output("import app; print(app.WORD)", "python") == "pending"
    assert await session.get_output("app") == "pending"
    if place == "inside":
        assert await session.get_output("PYTHONPATH=. app") == "pending"
    assert not list(project_root.rglob("__pycache__"))


async def test_code_that_names_the_real_path_does_not_write_there(
    open_session, project_root, tmp_path, monkeypatch
):
    monkeypatch.setenv("DESKMATE_HOME", str(tmp_path / "Application Support"))
    session = open_session()
    assert f"{project_root}\n" in (await session.run(f"pwd; cd {project_root} && echo 1 > a.txt")).report
    await session.get_output(f"open('{project_root}/b.txt', 'w').write('2')", "python")
    assert session.pending == {"a.txt": b"1\n", "b.txt": b"2"}
    assert os.listdir(project_root) == []


async def test_python_imports_from_the_project_and_shows_the_failing_line(session, write):
    write({"helper.py": "NAME = 'Zoë'"})
    result = await session.run("import helper\nprint(helper.NAME)\nhelper.missing()", "python")
    assert result.exit_code == 1
    assert all(text in result.report for text in ("Zoë", "line 3", "helper.missing()"))


async def test_a_shown_plot_becomes_an_image_once(session, write):
    write(
        {
            "matplotlib/__init__.py": "",
            "matplotlib/pyplot.py": "class Figure:\n"
            "    def savefig(self, name, **options): open(name, 'w').write('picture')\n"
            "figures = [Figure(), Figure()]\n"
            "figure, get_fignums, close = figures.__getitem__, lambda: range(len(figures)), print\n",
        }
    )
    result = await session.run(
        "import matplotlib.pyplot as p; p.figure(0).savefig('a.png'); p.show()", "python"
    )
    assert [Path(image).name[:5] for image in result.images] == ["a.png", "plot-"]
    assert result.changed == ("a.png",)


@needs_node
@pytest.mark.parametrize(
    "code",
    [
        "console.log(require('dependency'), require('./local.js'))",
        "import a from 'dependency'\nimport b from './local.js'\nconsole.log(a, b)",
        "const a = await Promise.resolve(require('dependency'))\nconsole.log(a, require('./local.js'))",
    ],
)
async def test_javascript_finds_dependencies_and_pending_code(session, write, code):
    write({"node_modules/dependency/index.js": "module.exports = 'installed'"})
    session.workspace.write("local.js", "module.exports = 'pending'")
    assert await session.get_output(code, "javascript") == "installed pending"


@needs_node
async def test_a_linked_workspace_package_is_the_pending_one(session, project_root, write, size):
    write({"packages/own/index.js": "module.exports = 'disk'", "node_modules/.keep": ""})
    (project_root / "node_modules/own").symlink_to("../packages/own")
    session.workspace.write("packages/own/index.js", "module.exports = 'pending'")
    assert await session.get_output("console.log(require('own'))", "javascript") == "pending"


async def test_a_missing_interpreter_is_named(session, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(DeskmateError, match="node was not found"):
        session.runner.plan_run(CodeRun("javascript", ""))
    with pytest.raises(DeskmateError, match="python3 was not found"):
        await session.run("", "python")
    with pytest.raises(DeskmateError, match="'ruby' cannot be run"):
        await session.run("", "ruby")


async def test_python_is_a_command_where_only_python3_exists(session, tmp_path, monkeypatch):
    (tools := tmp_path / "tools").mkdir()
    for name in ("bwrap", "bash", "python3"):
        if found := shutil.which(name):
            (tools / name).symlink_to(found)
    monkeypatch.setenv("PATH", str(tools))
    assert await session.get_output("python -c 'print(1)'") == "1"


async def test_nvm_s_newest_node_is_found_without_a_shell_profile(session, user_home, write, monkeypatch):
    versions = {f".nvm/versions/node/{v}/bin/node": "#!/bin/sh" for v in ("v9.1.0", "v20.0.0")}
    write(versions, root=user_home)
    monkeypatch.setenv("PATH", str(user_home))
    assert "v20.0.0" in session.runner.plan_run(CodeRun("javascript", "")).interpreter


async def test_colours_are_not_forced_into_a_file(session):
    assert await session.get_output("echo $PY_COLORS") == "1"
    await session.run("echo $PY_COLORS > log.txt")
    assert session.pending == {"log.txt": b"\n"}
