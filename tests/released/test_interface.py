import os
import subprocess
import sys
from pathlib import Path

import pytest

TODAY = Path(__file__).parents[2]
# One of each kind, so that a part of interface.py which finds nothing is noticed.
SAMPLES = {
    "setting MOORAGE_KEEP_AUDIT_DAYS",
    "route /hosts/{}/edit/",
    "socket /ws/events/",
    "placement POST reshaper",
    "GET /api/v1/requests/ takes status in the query",
    "POST /api/v1/leases/ takes application/json body.count is optional",
    "GET /api/v1/hosts/ gives 200 application/json body.results[].used is always there",
    "command restore --replace",
    "command agent --driver podman",
    "task scheduler.tasks.schedule_pending",
    "python portal.pages.kit.form_view(review=)",
    "python portal.pages.kit.marks.link",
    "template filter counted",
    "template base.html block crumb",
}


def interface_of(source, data_folder):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("MOORAGE_", "PYTHONDONT"))}
    command = [sys.executable, Path(__file__).with_name("interface.py"), source]
    listed = subprocess.run(command, env=env | {"MOORAGE_DATA_DIR": str(data_folder)}, capture_output=True, text=True)
    assert listed.returncode == 0, listed.stderr
    return set(listed.stdout.splitlines())


@pytest.mark.slow
def test_nothing_that_the_release_offered_has_gone(released_source, tmp_path):
    released = interface_of(released_source, tmp_path)
    assert SAMPLES - released == set()
    gone = sorted(released - interface_of(TODAY, tmp_path))
    assert not gone, "\n".join(gone)
