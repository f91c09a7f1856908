"""What each kind of process loads, and that web processes share it."""

import signal
from pathlib import Path

import psutil

from tests.parts import eventually


def libraries(process):
    return Path(f"/proc/{process.pid}/maps").read_text()


def test_beat_and_workers_load_less_and_web_processes_are_forked_and_replaced(production):
    production.serve_apart(web=2, workers=1)
    web, beat, worker = production.processes
    production.api.host("h")
    production.api.request("r")
    production.wait_for("requests/r/", host="h")
    assert "numpy" not in libraries(beat)
    assert "numpy" in libraries(worker)
    assert "cryptography" not in libraries(worker)
    assert "chardet" not in libraries(worker)

    parent = psutil.Process(web.pid)
    forked = parent.children()
    assert [child.cmdline() for child in forked] == [parent.cmdline()] * 2
    for child in forked:
        child.send_signal(signal.SIGKILL)
    # Uvicorn waits a minute for each process that dies just as it is being asked whether it lives.
    eventually(lambda: len(set(parent.children()) - set(forked)) == 2, 200)
    fresh = production.client(production.token)
    assert fresh.post("explain/", {"resources": {"VCPU": 3}}, 200)["fits"]
    assert not fresh.post("explain/", {"resources": {"VCPU": 4}}, 200)["fits"]
    assert beat.poll() is None
