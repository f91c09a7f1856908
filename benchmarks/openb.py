"""Time and memory to import the openb cluster into a running `moorage up` and place all of its requests.

MOORAGE_SHARED_DATA=FOLDER python -m benchmarks.openb
"""

import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tests.imports import openb
from tests.installation import MANAGE, Installation
from tests.parts import shared_data


def run_import(installation: Installation, kind: str, folder: Path) -> resource.struct_rusage:
    command = subprocess.Popen([*MANAGE, "import", kind, str(folder / f"{kind}.csv")], env=installation.env)
    _, status, usage = os.wait4(command.pid, 0)
    assert status == 0
    return usage


def peak_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def main() -> None:
    folder = shared_data("openb")
    with tempfile.TemporaryDirectory() as scratch, Installation(scratch) as installation:
        server = psutil.Process(installation.serve().pid)
        started, server_before = time.monotonic(), sum(server.cpu_times()[:2])
        usages = [run_import(installation, kind, folder) for kind in openb.FILES]
        seconds, server_cpu = time.monotonic() - started, sum(server.cpu_times()[:2]) - server_before
        server_peak = peak_megabytes(server.pid)
        statuses = openb.judge(installation.api, folder)
    print(f"Elapsed: {seconds:.1f} s, at a load average of {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    print(f"CPU: commands {sum(each.ru_utime + each.ru_stime for each in usages):.1f} s, server {server_cpu:.1f} s")
    print(f"Peak memory: command {max(each.ru_maxrss for each in usages) / 1024:.0f} MB, server {server_peak:.0f} MB")
    print(f"Checked against the files: {dict(statuses)}")


if __name__ == "__main__":
    main()
