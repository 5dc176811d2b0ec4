"""Run scenarios.py in an isolated network namespace."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ISOLATED = ["unshare", "--user", "--map-root-user", "--net"]
PROBES = {
    "test_with_only_loopback": ["link", "set", "lo", "up"],
    "test_with_a_host_on_the_local_network": ["link", "add", "type", "veth"],
}


@pytest.mark.parametrize("scenario", PROBES)
def test_the_main_workflow_runs_offline(scenario, tmp_path, pytestconfig, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/sbin:/sbin:" + os.environ["PATH"])
    if not (shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("needs unshare (util-linux) and ip (iproute2)")
    probe = subprocess.run([*ISOLATED, "ip", *PROBES[scenario]], capture_output=True, text=True)
    if probe.returncode:
        pytest.skip(f"network namespaces cannot be made here: {probe.stderr.strip()}")
    target = f"{Path(__file__).with_name('scenarios.py')}::{scenario}"
    options = "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'inner'}"
    command = [*ISOLATED, sys.executable, "-m", "pytest", *options, target]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
