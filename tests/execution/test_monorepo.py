import shutil
import subprocess
import sys

import pytest

from deskmate.project.root import Project


@pytest.fixture
def monorepo(user_home, write):
    files = {
        "package.json": '{"workspaces": ["packages/*"]}',
        "private.txt": "hunter2",
        "node_modules/top/index.js": "module.exports = 'top'",
        "node_modules/top/.env": "hunter2",
        "node_modules/near/index.js": "module.exports = 'far'",
        "node_modules/.bin/tool": "#!/bin/sh\necho tool",
        "node_modules/.pnpm/stored@1/node_modules/stored/index.js": "module.exports = 'stored'",
        "packages/node_modules/near/index.js": "module.exports = 'near'",
        "packages/lib/package.json": "{}",
        "packages/lib/index.js": "module.exports = 'lib+' + require('top')",
        "packages/lib/.env": "hunter2",
        "packages/app/package.json": "{}",
        "packages/app/index.js": "module.exports = 'disk'",
    }
    write(files, root=(root := user_home / "monorepo"))
    links = {
        "node_modules/@acme/lib": "../../packages/lib",
        "node_modules/@acme/app": "../../packages/app",
        "packages/app/node_modules/stored": "../../../node_modules/.pnpm/stored@1/node_modules/stored",
    }
    for path, target in links.items():
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).symlink_to(target)
    return root


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed.")
async def test_a_package_resolves_the_modules_of_its_monorepo(open_session, monorepo):
    session = open_session(project=Project(monorepo / "packages/app"))
    session.workspace.write("index.js", "module.exports = 'pending'")
    code = "console.log(...['top', 'near', 'stored', '@acme/lib', '@acme/app'].map((name) => require(name)))"
    assert await session.get_output(code, "javascript") == "top near stored lib+top pending"
    assert (
        await session.get_output("import lib from '@acme/lib'; console.log(lib)", "javascript") == "lib+top"
    )
    result = await session.run("tool")
    assert (result.output, result.discarded) == ("tool\n", ())


@pytest.mark.parametrize("mode", ["sandbox"], indirect=True)
async def test_the_monorepo_is_read_only_and_its_secrets_are_hidden(open_session, monorepo):
    session = open_session(project=Project(monorepo / "packages/app"))
    result = await session.run("grep -Rs hunter2 ../..; cat ../../package.json; rm ../lib/index.js")
    assert "hunter2" not in result.output
    assert "workspaces" in result.output
    assert (monorepo / "packages/lib/index.js").exists()


async def test_a_package_uses_the_virtual_environment_of_its_monorepo(open_session, monorepo, write):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", monorepo / ".venv"], check=True)
    write({"python/src/shared.py": "VALUE = 7"}, root=monorepo)
    (site_packages,) = monorepo.glob(".venv/lib/*/site-packages")
    (site_packages / "shared.pth").write_text(f"{monorepo}/python/src\n")
    session = open_session(project=Project(monorepo / "packages/app"))
    assert await session.get_output("import shared; print(shared.VALUE)", "python") == "7"
