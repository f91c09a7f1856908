"""What each kind of process loads, and that web processes share it."""

import signal
from itertools import filterfalse
from pathlib import Path

import psutil
import pytest
from django.core.management import CommandError, call_command

from tests.parts import eventually, has_ended, listening, stop


def libraries(process):
    return Path(f"/proc/{process.pid}/maps").read_text()


def kill_and_await_others(parent, children):
    for child in children:
        child.send_signal(signal.SIGKILL)
    # Uvicorn waits a minute for each process that dies just as it is being asked whether it lives.
    eventually(lambda: len(set(parent.children()) - set(children)) >= len(children), 200)


def test_beat_and_workers_load_less_and_web_processes_are_forked_and_replaced(production):
    production.serve_apart(web=2, workers=1)
    web, worker = production.processes
    beat = production.start("beat")
    production.api.host("h")
    production.api.request("r")
    production.wait_for("requests/r/", host="h")
    eventually(lambda: "this process is not needed" in production.log())
    assert "numpy" not in libraries(beat)
    assert "numpy" in libraries(worker)
    assert "cryptography" not in libraries(worker)
    assert "chardet" not in libraries(worker)

    parent = psutil.Process(web.pid)
    forked = parent.children()
    assert [child.cmdline() for child in forked] == [parent.cmdline()] * 2
    kill_and_await_others(parent, forked)
    fresh = production.client(production.token)
    assert fresh.post("explain/", {"resources": {"VCPU": 3}}, 200)["fits"]
    assert not fresh.post("explain/", {"resources": {"VCPU": 4}}, 200)["fits"]
    assert beat.poll() is None


def test_up_forks_its_web_processes_runs_the_worker_itself_and_replaces_them_without_a_fork(production):
    up = production.serve("up", "--workers", 2)
    production.api.host("h")
    production.api.request("first")
    production.wait_for("requests/first/", host="h")
    parent = psutil.Process(up.pid)
    forked = parent.children()
    assert [child.cmdline() for child in forked] == [parent.cmdline()] * 2

    kill_and_await_others(parent, forked)
    production.api = production.client(production.token)
    production.api.request("second")
    production.wait_for("requests/second/", host="h")
    assert parent.cmdline() not in [child.cmdline() for child in parent.children()]

    web = [child for child in parent.children() if "--multiprocessing-fork" in child.cmdline()]
    up.terminate()
    assert up.wait(60) == 0
    assert web and not any(child.is_running() for child in web)
    assert "Traceback" not in production.log()


def test_web_processes_stop_when_the_process_that_started_them_is_killed(production):
    """They would go on answering with no worker, and keep the port from the next start."""
    up = production.serve("up", "--workers", 2)
    web = psutil.Process(up.pid).children()
    try:
        stop(up, signal.SIGKILL)
        eventually(lambda: len(web) == 2 and all(map(has_ended, web)))
    finally:
        for process in filterfalse(has_ended, web):
            process.kill()
    assert not listening(production.port)
    assert "The process that started this one has gone" in production.log()


@pytest.mark.parametrize(("more", "cause"), [([], "needs MOORAGE_REDIS_URL"), (["--demo"], "The demo runs in one")])
def test_up_refuses_several_processes_that_could_not_work_together(more, cause):
    with pytest.raises(CommandError, match=cause):
        call_command("up", "--workers", "2", *more)
