"""A pass is bounded, shares its time between projects, and survives a request that it cannot store."""

from datetime import timedelta
from itertools import count

import pytest
from django.utils import timezone

from scheduler.actions.accounting import ledger
from scheduler.actions.scheduling import commits, decisions, passes
from scheduler.actions.scheduling.retries import Sweep
from scheduler.actors import SCHEDULER
from scheduler.engine.queue.units import Unit
from scheduler.models import Request, SchedulerState


@pytest.fixture
def slow_decisions(monkeypatch):
    """Each takes two fifths of a pass's time. Returns the names that were decided."""
    names, really = [], Unit.decide
    monkeypatch.setattr(passes.time, "thread_time", lambda: len(names) * 0.4 * passes.CPU_SECONDS)
    monkeypatch.setattr(Unit, "decide", lambda unit, fork: names.append(unit.names[0]) or really(unit, fork))
    return names


def test_a_slow_projects_flood_leaves_time_for_the_next(admin, tenant, slow_decisions):
    admin.host("h", 100)
    flood = [{"name": f"slow{n}", "resources": {"VCPU": 1}, "priority": 1} for n in range(30)]
    admin.post("requests/bulk/", {"requests": flood})
    tenant.request("late")
    assert passes.decide_pass(250).cut_short
    assert slow_decisions == ["slow0", "slow1", "slow2", "late"]


def test_steady_writes_do_not_keep_passes_at_the_first_waiting_shapes(admin, schedule, slow_decisions):
    for size in range(10):
        admin.request(f"r{size}", 100 + size)
    schedule()
    slow_decisions.clear()
    sweep, hosts = Sweep(), count()
    for _ in range(4):
        admin.host(f"h{next(hosts)}")
        done = passes.decide_pass(250, sweep)
        with ledger.write(SCHEDULER) as tx:
            commits.commit(tx, done)
        sweep.note(done.tried_shapes, done.head.opened_revision, finished=done.tried_all_waiting)
    assert slow_decisions == [f"r{size}" for size in range(10)]
    admin.host("large", 109)
    admin.patch("requests/r9/", {"name": "last"})
    for size in range(9):
        admin.delete(f"requests/r{size}/", 202)
    schedule()
    assert admin.get("requests/last/")["host"] == "large"


def test_a_request_that_cannot_be_stored_fails_alone(admin, schedule, monkeypatch):
    def consumer_for(request, really=decisions.consumer_for):
        assert request.name != "r3"
        return really(request)

    monkeypatch.setattr(decisions, "consumer_for", consumer_for)
    admin.host("h", 100)
    for number in range(6):
        admin.request(f"r{number}")
    schedule()
    statuses = {request["name"]: request["status"] for request in admin.all("requests/")}
    assert statuses == {f"r{number}": "SCHEDULED_DEPLOY" for number in range(6)} | {"r3": "ERROR"}


def test_requests_are_placed_although_the_leases_clock_fails(admin, place, monkeypatch):
    monkeypatch.setattr("scheduler.actions.leases.lease_clock.advance", lambda: 1 / 0)
    admin.host("h")
    assert place("r")["host"] == "h"


def test_a_stalled_scheduler_shows_in_the_metrics_and_on_the_overview(admin, schedule):
    def shown():
        in_metrics = b"\nmoorage_scheduler_stalled 1" in admin.call("GET", "/metrics").content
        return in_metrics, "stalled" in [each["kind"] for each in admin.get("overview/")["attention"]]

    schedule()
    admin.request("r")
    assert shown() == (False, False)
    a_minute_ago = timezone.now() - timedelta(minutes=1)
    Request.objects.update(status_at=a_minute_ago)
    SchedulerState.objects.update(passed_at=a_minute_ago)
    assert shown() == (True, True)
    schedule()
    assert shown() == (False, False)


def test_holders_that_use_up_the_time_do_not_keep_the_worker_from_resting(
    admin, team, place, holds_at_once, slow_decisions, monkeypatch
):
    admin.host("h", 8)
    place("running", 8)
    for number in range(4):
        member = team(f"p{number}")
        for name in ("holder", "behind"):
            place(name, 8, by=member)
    monkeypatch.setattr(passes, "CPU_SECONDS", passes.CPU_SECONDS / 100)
    monkeypatch.setattr(passes.time, "thread_time", lambda: len(slow_decisions))
    admin.host("too-small", 1)
    sweep = Sweep()
    for _ in range(10):
        done = passes.decide_pass(250, sweep)
        with ledger.write(SCHEDULER) as tx:
            commits.commit(tx, done)
        sweep.note(done.tried_shapes, done.head.opened_revision, finished=done.tried_all_waiting)
    assert not done.cut_short


def test_a_freed_slot_is_stored_before_the_rest_of_a_long_queue_is_tried(admin, place, schedule, placed):
    admin.host("h", 100)
    running = place("running", 100)
    for size in range(51, 81):
        admin.request(f"r{size}", size)
    admin.request("last", 49)
    schedule()
    admin.delete(f"requests/{running['id']}/?force=true", 202)
    hasty = passes.decide_pass(250, hasty=True)
    assert ([each.unit[0].name for each in hasty.outcomes], hasty.cut_short) == (["r51"], True)
    schedule()
    assert placed() == {"r51", "last"}
