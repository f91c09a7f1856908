"""Whatever becomes of one lease's repair, other people's writes, other leases and the scheduler go on."""

import pytest

from scheduler.actions.accounting import searches
from scheduler.actions.leases import lease_clock, lease_mending, lease_replacements
from scheduler.actions.workloads import requests
from scheduler.engine import booking, guarantees
from scheduler.models import Lease

pytestmark = pytest.mark.usefixtures("clock")
BRIEF = 1.1 * (lease_replacements.STEPS_PER_WRITE + searches.LOCKED_STEPS)
# They add up to 400, and each is even. So they fit two devices of 200, and no four of odd size that add up to the same.
GROUPS = {f"resources{n}:VGPU": str(amount) for n, amount in enumerate([*range(10, 40, 2), 40])}


@pytest.fixture(autouse=True)
def no_rest(monkeypatch):
    monkeypatch.setattr(lease_mending, "_resting_until", {})


def disable(admin, name):
    admin.patch(f"hosts/{name}/", {"enabled": False})


def test_a_lease_that_is_too_hard_to_replace_is_degraded_and_all_else_goes_on(
    admin, tenant, book, placement, place, locked_steps, monkeypatch
):
    monkeypatch.setattr(lease_replacements, "STEPS_PER_LEASE", 150_000)

    def host(name, devices):
        root = placement.provider(name, VCPU=8)
        for number, units in enumerate(devices):
            placement.provider(f"{name}{number}", root, VGPU=units)

    host("a", [200, 200])
    book("hard", 10, 12, cpus=1, by=tenant, extra_specs=GROUPS)
    host("b", [99, 101, 99, 101])
    disable(admin, "a")
    assert place("other")["host"] == "b"
    assert lease_replacements.TOO_LARGE in admin.get("leases/hard/")["reason"]
    assert max(locked_steps) < BRIEF

    monkeypatch.setattr(lease_replacements, "find", lambda *_, **__: pytest.fail("Its project is resting."))
    admin.host("c")
    assert place("another")["host"]
    admin.patch("hosts/a/", {"enabled": True})
    assert not tenant.get("leases/hard/")["degraded"]


@pytest.fixture
def large_lease(admin, book):
    admin.host("a", cpus=200)
    book("large", 10, 12, cpus=1, count=200)
    admin.host("b", cpus=200)


def test_the_worker_replaces_what_a_write_has_no_time_for(large_lease, admin, schedule, locked_steps):
    disable(admin, "a")
    assert admin.get("leases/large/")["degraded"]
    schedule()
    assert (admin.get("leases/large/")["degraded"], admin.get("leases/large/")["hosts"]) == (False, ["b"])
    assert max(locked_steps) < BRIEF


def test_the_preview_of_a_drain_waits_for_such_a_search_too(large_lease, admin):
    plan = admin.post("plans/", {"hosts": ["a"]})
    assert [each["outcome"] for each in plan["leases"]] == ["relocated"]


def test_a_replacement_that_is_taken_during_the_search_is_not_promised(large_lease, admin, schedule, monkeypatch):
    def find(*arguments, **options):
        found = booking.find(*arguments, **options)
        monkeypatch.setattr(lease_replacements, "find", booking.find)
        admin.patch("hosts/b/", {"inventory": {"VCPU": 150}})
        return found

    disable(admin, "a")
    monkeypatch.setattr(lease_replacements, "find", find)
    schedule()
    assert admin.get("leases/large/")["short"] == 50


@pytest.mark.parametrize(("module", "name"), [(lease_replacements, "find"), (guarantees, "faults")])
def test_a_fault_in_one_leases_repair_degrades_that_lease_alone(admin, book, place, monkeypatch, module, name):
    def failing(*arguments, **options):
        if any(getattr(each, "specs", None) and each.specs.inert for each in arguments):
            raise ZeroDivisionError
        return real(*arguments, **options)

    admin.host("a")
    book("cursed", 10, 12, cpus=1, extra_specs={"x:cursed": "yes"})
    book("sound", 10, 12, cpus=1)
    admin.host("b")
    real = getattr(module, name)
    monkeypatch.setattr(module, name, failing)
    disable(admin, "a")
    assert "the server's log has the cause" in admin.get("leases/cursed/")["reason"]
    assert admin.get("leases/sound/")["hosts"] == ["b"]


def test_a_lease_that_cannot_be_started_holds_up_no_other(admin, book, go_to, monkeypatch):
    def step(tx, lease):
        real(tx, lease)
        assert lease.name != "cursed"

    admin.host("a")
    book("cursed", 10, 11, cpus=1)
    book("sound", 10, 12, cpus=1)
    admin.request("guest", lease="sound")
    real = lease_clock._step
    monkeypatch.setattr(lease_clock, "_step", step)
    go_to(10)
    assert dict(Lease.objects.values_list("name", "status")) == {"cursed": "PENDING", "sound": "ACTIVE"}
    assert admin.get("requests/guest/")["host"] == "a"


def test_a_large_lease_ends_over_several_writes(admin, book, go_to, monkeypatch):
    monkeypatch.setattr(lease_clock, "REQUESTS_PER_WRITE", 4)
    admin.host("a")
    book("large", 8, 10, cpus=1, count=4)
    book("next", 10, 12, cpus=1)
    admin.post("requests/bulk/", {"requests": [{"lease": "large"}] * 10})
    go_to(9)
    sizes, delete_all = [], requests.delete_all
    monkeypatch.setattr(
        requests, "delete_all", lambda tx, rows, **more: (sizes.append(len(rows)), delete_all(tx, rows, **more))
    )
    go_to(10)
    assert sizes == [4, 4, 2]
    assert dict(Lease.objects.values_list("name", "status")) == {"large": "ENDED", "next": "ACTIVE"}
