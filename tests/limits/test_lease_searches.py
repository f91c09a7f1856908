"""A lease's search holds the lock for a few steps at most, and ends within a budget."""

import pytest

from scheduler.actions.accounting import ledger, searches
from scheduler.actions.leases import availability
from scheduler.engine import booking, rebooking
from scheduler.queries.accounting import invariants
from tests.leases.clock import at

pytestmark = pytest.mark.usefixtures("clock")
# A search is stopped at the first piece of work that passes its budget.
BRIEF = 1.1 * searches.LOCKED_STEPS


@pytest.fixture
def two_hosts(admin):
    for name in "ab":
        admin.host(name, cpus=100)


@pytest.fixture
def meanwhile(monkeypatch):
    """Takes things to do, one after each search that runs outside the lock."""
    acts = []

    def find(*arguments, **options):
        found = booking.find(*arguments, **options)
        if acts and not ledger._open.get():
            acts.pop(0)()
        return found

    monkeypatch.setattr(rebooking, "find", find)
    return acts


def test_a_large_lease_is_found_and_enlarged_outside_the_lock(two_hosts, tenant, book, locked_steps):
    book("large", 10, 12, cpus=1, count=100, by=tenant)
    assert tenant.patch("leases/large/", {"count": 200})["count"] == 200
    assert 0 < max(locked_steps) < BRIEF
    assert invariants.breaches() == []


def test_so_is_a_dry_run_a_refusal_and_a_form(two_hosts, tenant, as_tenant, admin, locked_steps):
    admin.post("flavors/", {"name": "small", "resources": {"VCPU": 1}})
    wanted = {"start": at(10), "end": at(12), "resources": {"VCPU": 1}, "count": 200}
    tenant.post("leases/?dry_run=true", wanted)
    assert tenant.post("leases/", wanted | {"count": 201}, 409)["code"] == "no_room_for_lease"
    assert as_tenant.get("/leases/new/").submit(name="large", start=at(10), end=at(12), count=200).saved
    assert [each["count"] for each in tenant.all("leases/")] == [200]
    assert max(locked_steps) < BRIEF


def test_a_repeat_with_the_same_key_makes_one_lease(two_hosts, tenant):
    wanted, key = {"end": at(12), "resources": {"VCPU": 1}, "count": 100}, {"Idempotency-Key": "once"}
    assert tenant.post("leases/", wanted, headers=key) == tenant.post("leases/", wanted, headers=key)
    assert len(tenant.all("leases/")) == 1


def test_room_that_goes_during_the_search_is_found_elsewhere(two_hosts, admin, tenant, book, place, meanwhile):
    meanwhile.append(lambda: place("rival", 90, candidate_hosts=["a"]))
    book("large", 10, 12, cpus=1, count=110, by=tenant)
    assert not meanwhile
    assert admin.get("leases/large/")["short"] == 0
    assert invariants.breaches() == []


@pytest.mark.parametrize("loss", ["claimed", "disabled", "deleted"])
def test_room_that_goes_during_the_search_is_never_promised(two_hosts, admin, tenant, book, place, meanwhile, loss):
    losses = {
        "claimed": lambda: place("rival", 90),
        "disabled": lambda: admin.patch("hosts/a/", {"enabled": False}),
        "deleted": lambda: admin.delete("hosts/a/"),
    }
    meanwhile.append(losses[loss])
    assert book("large", 10, 12, cpus=1, count=150, by=tenant, expect=409)["code"] == "no_room_for_lease"


def test_a_lease_whose_room_keeps_going_is_told_to_try_again(admin, tenant, book, meanwhile):
    def replace_the_host():
        admin.delete("hosts/a/")
        admin.host("a", cpus=100)

    admin.host("a", cpus=100)
    meanwhile += [replace_the_host] * searches.MAX_SEARCHES
    assert book("large", 10, 12, cpus=1, count=100, by=tenant, expect=409)["code"] == "room_taken"


def test_a_search_past_its_budget_is_refused_with_the_cause(two_hosts, tenant, book, monkeypatch):
    for module in (searches, availability):
        monkeypatch.setattr(module, "CALL_STEPS", 20_000)
    wanted = {"end": at(12), "resources": {"VCPU": 1}, "count": 200}
    for route in ("leases/", "leases/availability/"):
        refusal = tenant.post(route, wanted, 400)
        assert (refusal["code"], "20,000 steps" in refusal["detail"]) == ("search_too_large", True)


def test_advice_that_runs_out_is_left_out_and_the_answer_stands(two_hosts, tenant, book, monkeypatch):
    book("first", 10, 12, cpus=100, count=2)
    wanted = {"start": at(10), "end": at(11), "resources": {"VCPU": 1}}
    whole = tenant.post("leases/availability/", wanted, 200)
    assert (whole["earliest_start"], whole["free_known_until"]) == (at(12), whole["shown"]["end"])
    monkeypatch.setattr(availability, "ADVICE_STEPS", 1)
    cut = tenant.post("leases/availability/", wanted, 200)
    assert (cut["fits"], cut["earliest_start"], cut["free"]) == (False, None, [])
    assert cut["free_known_until"] == cut["shown"]["start"]
    assert tenant.post("leases/", wanted, 409)["code"] == "no_room_for_lease"
