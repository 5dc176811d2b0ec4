"""Find the compilers, interpreters and package caches to expose below the masked directories."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from deskmate.execution.environment import CERTIFICATE_VARIABLES, TOOLCHAIN_VARIABLES, remove_url_credentials
from deskmate.execution.file_tree import DIRECTORY, Scanner, make_directory, prepare_path
from deskmate.programs import find_program_in
from deskmate.project.secrets import redact_secrets

_IN_HOME = """
    .pyenv .nvm .volta .fnm .asdf .sdkman .rbenv .rustup .cargo/bin .bun/bin .deno/bin .jdks .ghcup go/bin
    .local/lib .local/share/uv/python .local/share/uv/tools .local/share/pipx/venvs .local/pipx/venvs
    .local/share/mise/installs .local/share/fnm .local/share/pnpm .tool-versions .python-version
    miniconda3 anaconda3 miniforge3 mambaforge micromamba .conda/envs .m2/toolchains.xml
""".split()  # noqa: SIM905
_BIN_SIBLINGS = ("lib", "lib64", "libexec", "include", "conf", "boot", "release", "pyvenv.cfg")
_PROGRAMS = ("python3", "node", "java", "mvn")  # often links to where they are installed

# Package caches in the home directory, by the commands and manifests that need them.
_CACHES = {
    r"mvnw?|pom\.xml|gradlew?": (".m2/repository", ".m2/wrapper"),
    r"gradlew?": (".gradle/caches", ".gradle/wrapper", ".gradle/jdks"),
    r"cargo|Cargo\.toml": (".cargo/registry", ".cargo/git"),
    r"go\.mod": ("go/pkg/mod",),
    r"npm|npx|yarn|pnpm": (".npm/_cacache", ".npm/_npx", ".cache/node/corepack"),
    r"dotnet": (".nuget/packages",),
}
_REWRITTEN_IN_PLACE = re.compile(r"\.(repositories|properties|lastUpdated|lock|bin|xml)$|/index-v5/")

# Settings that builds need, and the parts of them that hold credentials.
_SETTINGS = {
    ".m2/settings.xml": r"(?s)<(servers|proxies|properties|activation)\b[^>/]*>.*?</\1\s*>|<!--.*?-->",
    ".cargo/config.toml": r"(?im)^\s*\[env\b(.|\n(?!\s*\[))*|^\s*env\..*|^.*(token|secret|password).*$",
}


def list_toolchain_paths(
    homes: Collection[Path], variables: Mapping[str, str], interpreter: str
) -> Iterator[Path]:
    """Yield every path that the run's programs may need, whether or not it exists."""
    yield from (home / path for home in homes for path in _IN_HOME)
    for name in TOOLCHAIN_VARIABLES + CERTIFICATE_VARIABLES:
        if os.path.isabs(value := variables.get(name, "")):
            yield Path(value)
    directories = [Path(directory) for directory in variables["PATH"].split(os.pathsep)]
    programs = [interpreter, *(find_program_in(name, directories) for name in _PROGRAMS)]
    for program in filter(None, programs):
        # An environment's Python is a chain of links to an installation elsewhere.
        for _ in range(10):
            if not os.path.islink(program):
                break
            program = os.path.normpath(os.path.join(os.path.dirname(program), os.readlink(program)))
            directories.append(Path(program).parent)
    for directory in dict.fromkeys(directories):
        yield directory
        if directory.name == "bin" and directory.parent not in homes:
            yield from (directory.with_name(name) for name in _BIN_SIBLINGS)


def select_caches(code: str, top_names: Iterable[str]) -> list[str]:
    """Return the package caches that `code` is likely to use in a project with `top_names`."""
    words = " ".join((code, *top_names))
    matches = (paths for pattern, paths in _CACHES.items() if re.search(rf"\b({pattern})\b", words))
    return [path for paths in matches for path in paths]


def copy_settings(home: Path, private_home: Path) -> None:
    for path, credentials in _SETTINGS.items():
        if os.path.isfile(home / path):
            text = remove_url_credentials(re.sub(credentials, "", os.fsdecode((home / path).read_bytes())))
            prepare_path(private_home, path).write_bytes(os.fsencode(redact_secrets(text)))


def link_cache(real: Path, mount_point: Path, private: Path) -> None:
    """Without overlay support: fill the cache `private` with links to a read-only mount of `real`."""
    present = Scanner(private, fix_permissions=True).scan()
    for path, entry in Scanner(real).scan().items():
        if entry == DIRECTORY:
            if present.get(path) != DIRECTORY:
                make_directory(private, path)
        elif path not in present:
            if _REWRITTEN_IN_PLACE.search(path):
                shutil.copy2(real / path, private / path)
            else:
                os.symlink(f"{mount_point}/{path}", private / path)
