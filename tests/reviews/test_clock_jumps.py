import pytest

from scheduler import tasks
from scheduler.actions.accounting import clock_jumps
from scheduler.actions.workloads import deadlines
from scheduler.models import ClockReading
from tests.reviews.calls import finish, held, later


class Machine:
    """The clocks of the machine that the worker runs on."""

    def __init__(self, clock):
        self.clock, self.boot, self.uptime = clock, "first", 100.0

    def read(self):
        return ClockReading(self.boot, self.clock.now.timestamp(), self.uptime)

    def wait(self, seconds):
        self.clock.jump(seconds)
        self.uptime += seconds


@pytest.fixture
def machine(clock, monkeypatch, fleet, admin):
    machine = Machine(clock)
    monkeypatch.setattr(clock_jumps, "read_clock", machine.read)
    fleet.add("a")
    admin.post("leases/", {"name": "lab", "resources": {"VCPU": 1}, "end": later(300)})
    fleet.run("vm", expires_at=later(300)), fleet.run("leased", lease="lab")
    tasks.keep_time()
    return machine


def statuses(admin):
    return {each["status"] for each in admin.all("requests/")}


@pytest.mark.parametrize("first", [deadlines.delete_expired, tasks.schedule_pending, tasks.keep_time])
def test_whichever_task_comes_first_after_a_jump_deletes_nothing(machine, admin, fleet, first):
    machine.clock.jump(400)
    first(), tasks.keep_time(), fleet.settle()
    assert (statuses(admin), held(admin)) == ({"RUNNING"}, [("expiry", "vm"), ("lease_end", "lab")])
    assert "jumped forward by 6 minutes" in admin.get("review/")["reason"]

    admin.delete("requests/leased/", 202)
    fleet.settle()
    machine.clock.jump(-400)
    finish(admin)
    tasks.keep_time(), fleet.settle()
    assert (fleet.agents[0].has(), admin.get("review/")["open"]) == ({"vm": True}, False)


def test_time_that_really_passes_opens_no_review(machine, admin):
    machine.wait(400)
    tasks.keep_time(), tasks.schedule_pending()
    assert (statuses(admin), admin.get("review/")["open"]) == ({"REQUESTED_DELETE"}, False)


def test_a_long_silence_across_a_reboot_counts_as_a_jump_only_if_something_fell_due(machine, admin):
    admin.patch("requests/vm/", {"expires_at": later(86400)})
    admin.patch("leases/lab/", {"end": later(86400)})
    for boot, seconds, is_open in [("second", 3600, False), ("third", 86400, True)]:
        machine.boot = boot
        machine.clock.jump(seconds)
        tasks.keep_time(), tasks.schedule_pending()
        assert (statuses(admin), admin.get("review/")["open"]) == ({"RUNNING"}, is_open)


def test_a_jump_during_the_review_of_a_restore_keeps_its_orders_held(machine, admin, fleet, backup):
    admin.delete("requests/leased/", 202)
    backup.take(), backup.restore()
    fleet.run("fresh", expires_at=later(300))
    machine.clock.jump(400)
    tasks.keep_time(), fleet.settle()
    assert {("expiry", "fresh"), ("delete", "leased")} <= set(held(admin))
    assert len(fleet.agents[0].has()) == 3
