"""Placement's own gabbi suite, against a live Moorage."""

import json
import subprocess

from tests.placement.peer import SCRIPTS


def test_placements_own_suite_passes(peers, live):
    command = [peers / "bin/python", SCRIPTS / "run_gabbi.py", f"{live.url}/placement", live.token]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-4000:]
    results = json.loads(finished.stdout)
    assert not results["failed"], "\n".join(results["failed"])
    assert results["passed"] == 853
    assert live.run("audit").returncode == 0
