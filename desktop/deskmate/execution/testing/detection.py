"""Detect a project's test command from its files."""

import json
import re
from collections.abc import Callable

from deskmate.syntax.languages import get_file_role

type Reader = Callable[[str], str]

_DOCUMENT_NAME = re.compile(r"agents\.md|(?:readme|contributing)(?:\.\w+)?", re.IGNORECASE)
_DOCUMENTED_COMMAND = re.compile(
    r"(?:^[ \t]*(?:\$ )?|`)((?:(?:uv|poetry|pdm|hatch) run |npx |bundle exec )?(?:"
    r"(?:python3? -m )?pytest|python3? -m unittest|(?:python3? |\./)(?:manage\.py test|\S*runtests\.py)"
    r"|(?:npm|pnpm|yarn|bun)(?: run)? test|node --test|(?:cargo|go|mvn|\./mvnw|gradle|\./gradlew|dotnet|deno"
    r"|make|just|rake|mix|swift) test|make check|ctest|rspec|(?:(?:ba)?sh |\./)\S*test\S*\.sh"
    # Only options and paths may follow: other words make it a sentence.
    r")(?: (?:discover|tests?|-[\w=.-]+|[\w.-]*/[\w./-]*|\.))*)[ \t]*(?:`|#|$)",
    re.MULTILINE,
)
_BY_MANIFEST = {
    "Cargo.toml": ("rust", "cargo test"),
    "go.mod": ("go", "go test ./..."),
    "mvnw": ("java", "./mvnw test"),
    "pom.xml": ("java", "mvn test"),
    "gradlew": ("java", "./gradlew test"),
    "build.gradle": ("java", "gradle test"),
    "build.gradle.kts": ("kotlin", "gradle test"),
    "deno.json": ("typescript", "deno test"),
    "mix.exs": ("elixir", "mix test"),
    "Package.swift": ("swift", "swift test"),
    ".rspec": ("ruby", "bundle exec rspec"),
}
_PYTHON_CONFIGS = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt")


def find_test_command(paths: list[str], languages: tuple[str, ...], read: Reader) -> str | None:
    """Return the documented command, else a make target, else the default of the main language."""
    top = [path for path in paths if "/" not in path]
    for document in filter(_DOCUMENT_NAME.fullmatch, top):
        if documented := _DOCUMENTED_COMMAND.findall(read(document)[:100_000]):
            return str(min(documented, key=len))
    makefile = read("Makefile") or read("makefile") or read("GNUmakefile")
    for target in ("test", "tests", "check"):
        if re.search(rf"^{target}\s*:(?!=)", makefile, re.MULTILINE):
            return f"make {target}"
    node = _find_node_command(paths, read)
    defaults = [pair for manifest, pair in _BY_MANIFEST.items() if manifest in top]
    defaults += [("python", _find_python_command(paths, read)), ("javascript", node), ("typescript", node)]
    if re.search(r"enable_testing|include\(CTest", read("CMakeLists.txt")):
        defaults.append(("c++", "cmake -B build && cmake --build build && ctest --test-dir build"))
    defaults.sort(key=lambda pair: (*languages, pair[0]).index(pair[0]))
    return next((command for _, command in defaults if command), None)


def _find_node_command(paths: list[str], read: Reader) -> str:
    try:
        script = json.loads(read("package.json"))["scripts"]["test"]
    except ValueError, LookupError, TypeError, RecursionError:
        tests = [path for path in paths if get_file_role(path) == "test" and path.endswith(("js", ".ts"))]
        return "node --test" if any("node:test" in read(path) for path in tests[:3]) else ""
    if "no test specified" in str(script):
        return ""
    return "pnpm test" if "pnpm-lock.yaml" in paths else "yarn test" if "yarn.lock" in paths else "npm test"


def _find_python_command(paths: list[str], read: Reader) -> str:
    if "pytest.ini" in paths or any(path.endswith("conftest.py") for path in paths):
        return "python -m pytest"
    if any("pytest" in read(name) for name in _PYTHON_CONFIGS):
        return "python -m pytest"
    if "manage.py" in paths:
        return "python manage.py test"
    for runner in ("runtests.py", "tests/runtests.py"):
        if runner in paths:
            return f"python {runner}"
    tests = [path for path in paths if re.search(r"(?:^|/)test[^/]*\.py$|_test\.py$", path)]
    if not tests:
        return ""
    if not all("unittest" in text and "pytest" not in text for text in map(read, tests[:5])):
        return "python -m pytest"
    directory = tests[0].rpartition("/")[0]
    needs_discovery = directory and f"{directory}/__init__.py" not in paths
    return f"python -m unittest discover -s {directory}" if needs_discovery else "python -m unittest"
