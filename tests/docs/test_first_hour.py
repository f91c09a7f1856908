"""The tutorial's `sh` blocks run as they are written, and print what its `text` blocks show."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.installation import Installation

PAGE = (Path(__file__).parents[2] / "docs/first-hour.md").read_text()
ACTIVATE = ". .venv/bin/activate\n"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def test_the_tutorial_works_as_written(tmp_path):
    site = Installation(tmp_path)
    script = "".join(blocks("sh"))
    # The environment that runs the tests may have another name, and port 8000 may be taken.
    assert script.startswith(ACTIVATE)
    script = re.sub(r"\b8000\b", str(site.port), script.removeprefix(ACTIVATE))
    env = {name: value for name, value in site.env.items() if not name.startswith("MOORAGE_")}
    env |= {"PATH": f"{Path(sys.executable).parent}:{env['PATH']}", "TMPDIR": str(tmp_path)}
    env |= {"no_proxy": "127.0.0.1", "COLUMNS": "200"}

    with site.log_file.open("w") as log:
        shell = subprocess.Popen(["bash", "-ec", script], env=env, stdout=log, stderr=log, start_new_session=True)
    try:
        with suppress(subprocess.TimeoutExpired):
            shell.wait(240)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)

    assert shell.wait() == 0, site.log()
    printed = " ".join(site.log().split())
    shown = [" ".join(line.split()) for block in blocks("text") for line in block.splitlines()]
    assert [line for line in shown if line not in printed] == [], site.log()
