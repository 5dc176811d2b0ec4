"""Select a project's interpreters, and build the environment variables of a run."""

import fnmatch
import os
import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from deskmate.errors import DeskmateError
from deskmate.execution.monorepo import find_parent_modules, find_workspace_parents
from deskmate.programs import find_program, find_program_in
from deskmate.project.root import Project

_WINDOWS = os.name == "nt"
_BIN_DIRECTORIES = ("", "Scripts", "Library/bin") if _WINDOWS else ("bin",)
_PROGRAMS = {
    "python": ("python", "py") if _WINDOWS else ("python3", "python"),
    "shell": ("pwsh", "powershell") if _WINDOWS else ("bash", "sh"),
    "javascript": ("node", "nodejs"),
}

# Variables that hold a toolchain's directory.
TOOLCHAIN_VARIABLES = """
    VIRTUAL_ENV CONDA_PREFIX JAVA_HOME MAVEN_HOME M2_HOME GRADLE_HOME GOROOT DOTNET_ROOT ANDROID_HOME
    PYENV_ROOT NVM_DIR RUSTUP_HOME SDKMAN_DIR VOLTA_HOME ASDF_DIR ASDF_DATA_DIR RBENV_ROOT
""".split()  # noqa: SIM905
CERTIFICATE_VARIABLES = """
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS PIP_CERT GIT_SSL_CAINFO
""".split()  # noqa: SIM905
_ALLOWED = """
    PATH HOME USER LOGNAME LANG LANGUAGE LC_* TZ TMPDIR CC CXX LD_LIBRARY_PATH CONDA_DEFAULT_ENV
    PYENV_VERSION RBENV_VERSION RUSTUP_TOOLCHAIN CARGO_HOME GOPATH DEVELOPER_DIR SDKROOT
    SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT TEMP TMP USERPROFILE USERNAME HOMEDRIVE HOMEPATH APPDATA
    LOCALAPPDATA PROGRAMDATA PROGRAMFILES* PSMODULEPATH PROCESSOR_ARCHITECTURE NUMBER_OF_PROCESSORS
""".split()  # noqa: SIM905
_ALLOWED_WITH_NETWORK = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "*_INDEX_URL", "NPM_CONFIG_REGISTRY"]

_NON_INTERACTIVE = {
    "TERM": "xterm-256color",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "false",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8",
    "PYTHONDONTWRITEBYTECODE": "1",
    "MPLBACKEND": "Agg",
}


@dataclass(frozen=True)
class Environment:
    """A selectable Python environment. The project setting "environment" stores its `path`."""

    name: str
    path: str


def describe_system() -> str:
    system = {"Darwin": "macOS"}.get(platform.system(), platform.system())
    return f"{system}, {'PowerShell' if _WINDOWS else 'bash' if find_program('bash') else 'sh'}"


def list_environments(project: Project) -> list[Environment]:
    """Return the project's virtual environments, then the user's conda and other named environments."""
    home = Path.home()
    conda_registry = home / ".conda/environments.txt"
    conda = os.fsdecode(conda_registry.read_bytes()).splitlines() if conda_registry.is_file() else []
    others = [
        *(Path(path) for path in (*_get_activated_prefixes(), *conda) if path),
        *sorted(home.glob("*conda*/envs/*")),
        *sorted(home.glob("*forge*/envs/*")),
        *sorted(home.glob("*mamba/envs/*")),
        *sorted(home.glob(".virtualenvs/*")),
        *sorted(home.glob(".cache/pypoetry/virtualenvs/*")),
    ]
    prefixes = _list_project_environments(project) + [
        path for path in others if _find_python(path) and not _is_app_environment(path, project)
    ]
    return [Environment(path.name, str(path)) for path in dict.fromkeys(prefixes)]


def build_variables(
    project: Project, selected_environment: str | None, *, network: bool, inherit_all: bool
) -> dict[str, str]:
    """Return the allowed variables, or all with `inherit_all`, with the project's environment activated."""
    allowed = _ALLOWED + TOOLCHAIN_VARIABLES + (_ALLOWED_WITH_NETWORK + CERTIFICATE_VARIABLES) * network
    is_allowed = re.compile("|".join(map(fnmatch.translate, allowed)), re.IGNORECASE).match
    variables = {
        name: value if inherit_all else remove_url_credentials(value)
        for name, value in os.environ.items()
        if (inherit_all or is_allowed(name)) and name not in ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONHOME")
    }
    if "@" in variables.get("OLLAMA_HOST", ""):  # the address contains credentials for the model server
        del variables["OLLAMA_HOST"]
    directories = [Path(directory) for directory in os.get_exec_path() if os.path.isabs(directory)]
    directories = [
        directory for directory in directories if not _is_app_environment(directory, project)
    ] + _list_profile_directories()
    if java := variables.get("JAVA_HOME"):
        directories.insert(0, Path(java, "bin"))
    modules = project.root / "node_modules", *find_parent_modules(project.root)
    directories[:0] = [path / ".bin" for path in modules]
    if prefix := _select_python_environment(project, selected_environment):
        variables["CONDA_PREFIX" if (prefix / "conda-meta").is_dir() else "VIRTUAL_ENV"] = str(prefix)
        directories[:0] = [prefix / name for name in _BIN_DIRECTORIES]
    variables["PATH"] = os.pathsep.join(map(str, dict.fromkeys(directories)))
    if not inherit_all:
        variables["CI"] = "1"  # test runners then do not watch; installers would not update a lock file
    return {"LANG": "C.UTF-8", "HOME": str(Path.home())} | variables | _NON_INTERACTIVE


def find_interpreter(language: str, variables: dict[str, str]) -> str:
    if language not in _PROGRAMS:
        raise DeskmateError(f"Code in {language[:40]!r} cannot be run. Use python, shell or javascript.")
    prefix = variables.get("VIRTUAL_ENV") or variables.get("CONDA_PREFIX")
    if language == "python" and prefix:
        if python := _find_python(Path(prefix)):
            return str(python)
        raise DeskmateError(
            f"The environment {prefix} has no working Python. Create it again or pick another."
        )
    for name in _PROGRAMS[language]:
        if program := find_program_in(name, variables["PATH"].split(os.pathsep)):
            return program
    raise DeskmateError(
        f"{_PROGRAMS[language][0]} was not found, so {language} code cannot run. "
        "Install it, or use another language."
    )


def remove_url_credentials(text: str) -> str:
    """Remove the user information of URLs, and of a proxy address that has no scheme."""
    return re.sub(r"(?<=://)[^/\s<]*@|^[^/\s<:]+:[^/\s<]*@", "", text)


def _list_profile_directories() -> list[Path]:
    """Return the directories that a shell profile adds to PATH, which a desktop launcher lacks."""
    home = Path.home()
    nodes = home.glob(".nvm/versions/node/*/bin")
    newest = sorted(nodes, key=lambda path: [int(n) for n in re.findall(r"\d+", path.parent.name)])[-1:]
    defaults = (".local/bin", ".cargo/bin", ".volta/bin", "/opt/homebrew/bin", "/usr/local/go/bin")
    sdks = home.glob(".sdkman/candidates/*/current/bin")
    directories = [*newest, *sdks, *(home / path for path in defaults)]
    return list(filter(os.path.isdir, directories))


def _select_python_environment(project: Project, selected_environment: str | None) -> Path | None:
    if selected_environment:
        return project.root / selected_environment
    shared = [parent / ".venv" for parent in find_workspace_parents(project.root)]
    outside = [*map(Path, filter(None, _get_activated_prefixes())), *shared]
    usable = [path for path in outside if _find_python(path) and not _is_app_environment(path, project)]
    return next(iter(_list_project_environments(project) + usable), None)


def _get_activated_prefixes() -> tuple[str, str]:
    return os.environ.get("VIRTUAL_ENV", ""), os.environ.get("CONDA_PREFIX", "")


def _list_project_environments(project: Project) -> list[Path]:
    try:
        with os.scandir(project.root) as entries:
            paths = sorted((e.name not in (".venv", "venv"), e.path) for e in entries if os.path.isdir(e))
    except OSError as error:
        raise DeskmateError(f"The project folder cannot be read: {error.strerror}.") from error
    markers = ("pyvenv.cfg", "conda-meta")
    return [Path(path) for _, path in paths if any(os.path.exists(f"{path}/{name}") for name in markers)]


def _find_python(prefix: Path) -> Path | None:
    names = ("Scripts/python.exe", "python.exe") if _WINDOWS else ("bin/python", "bin/python3")
    return next((prefix / name for name in names if os.path.isfile(prefix / name)), None)


def _is_app_environment(path: Path, project: Project) -> bool:
    """Return whether `path` is in Deskmate's dedicated environment, unless the project owns that."""
    app_prefix = Path(os.path.realpath(sys.prefix))
    dedicated = sys.prefix != sys.base_prefix or app_prefix.parent.name == "envs"
    is_projects_own = app_prefix.parent in (project.root, *find_workspace_parents(project.root))
    return dedicated and not is_projects_own and Path(os.path.realpath(path)).is_relative_to(app_prefix)
