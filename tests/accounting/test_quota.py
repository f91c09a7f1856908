"""No way round a quota: each test tries one, with a quota of 8 VCPU."""

import pytest

from scheduler.actions.accounting import ledger
from scheduler.actions.workloads import statuses
from scheduler.actors import COMMAND_LINE
from scheduler.errors import Conflict
from scheduler.models import Project, Request
from scheduler.queries.accounting import invariants
from tests.leases.clock import at

pytestmark = pytest.mark.both_databases


@pytest.fixture(autouse=True)
def quota(admin, tenant, clock):
    admin.patch("projects/shop/", {"quota": {"VCPU": 8}})


def used(admin):
    return admin.get("projects/shop/")["used"]["VCPU"]


def held(admin):
    return sum(claim["amount"] for claim in admin.all("claims/?resource_class=VCPU"))


def test_a_guest_that_leaves_a_whole_host_counts_beside_it(admin, tenant, book, place):
    admin.host("leased", 8)
    admin.host("other", 64)
    book("l", 8, 12, by=tenant, whole_hosts=True)
    place("r", 8, by=tenant, lease="l")
    assert tenant.post("requests/r/move/", {}, 409)["code"] == "quota_exceeded"
    admin.patch("projects/shop/", {"quota": {"VCPU": 16}})
    move = tenant.post("requests/r/move/", {})
    assert used(admin) == 16
    admin.post(f"moves/{move['id']}/confirm/", {}, 200)
    assert place("refill", 8, by=tenant, lease="l")["host"] == "leased"
    assert (used(admin), tenant.request("more", 1, 409)["code"]) == (16, "quota_exceeded")
    assert tenant.post("requests/refill/move/", {}, 409)["code"] == "quota_exceeded"


def test_a_guest_of_a_lost_whole_host_is_moved_at_no_cost(admin, tenant, book, place, schedule):
    for name in "ab":
        admin.host(name, 8)
    book("l", 8, 12, by=tenant, whole_hosts=True)
    lost = place("r", 8, by=tenant, lease="l")["host"]
    admin.patch(f"hosts/{lost}/", {"enabled": False})
    assert "quota" in place("second", 8, by=tenant, lease="l")["reason"]
    move = admin.post("requests/r/move/", {})
    admin.post(f"moves/{move['id']}/confirm/", {}, 200)
    schedule()
    assert (used(admin), held(admin)) == (8, 8)


def test_an_extension_onto_a_larger_host_is_charged(admin, tenant, book):
    admin.host("small", 8)
    book("l", 9, 10, by=tenant, whole_hosts=True)
    book("next", 10, 12, whole_hosts=True)
    admin.host("large", 256)
    assert tenant.patch("leases/l/", {"end": at(11)}, 409)["code"] == "quota_exceeded"
    admin.patch("projects/shop/", {"quota": {"VCPU": 256}})
    tenant.patch("leases/l/", {"end": at(11)})
    assert (used(admin), invariants.breaches()) == (256, [])


def test_a_replacement_host_that_would_pass_the_quota_is_not_taken(admin, tenant, book, schedule):
    admin.host("small", 8)
    admin.host("large", 256)
    book("l", 9, 10, by=tenant, whole_hosts=True)
    admin.patch("hosts/small/", {"enabled": False})
    lease = admin.get("leases/l/")
    assert (lease["degraded"], "quota" in lease["reason"], used(admin)) == (True, True, 8)
    admin.patch("projects/shop/", {"quota": {"VCPU": 256}})
    schedule()
    assert (admin.get("leases/l/")["hosts"], used(admin)) == (["large"], 256)


def test_a_whole_host_that_grows_gives_no_more_than_the_quota(admin, tenant, book, place):
    admin.host("h", 8)
    book("l", 8, 12, by=tenant, whole_hosts=True)
    admin.patch("hosts/h/", {"inventory": {"VCPU": 64}})
    assert [place(name, 8, by=tenant, lease="l")["status"] for name in "ab"] == ["SCHEDULED_DEPLOY", "WAITING"]


def test_guests_of_a_cancelled_lease_count_until_they_are_gone(admin, tenant, book, place):
    admin.host("h", 64)
    book("first", 8, 12, 8, by=tenant)
    request = place("r", 8, by=tenant, lease="first")
    tenant.call("DELETE", "leases/first/")
    assert book("second", 8, 12, 8, by=tenant, expect=409)["code"] == "quota_exceeded"
    tenant.request("plain", 1, 409)
    admin.report(request["id"], "DELETED")
    assert used(admin) == 0
    book("second", 8, 12, 8, by=tenant)


def test_the_next_lease_starts_but_its_guests_wait_for_the_last_ones(admin, tenant, book, place, go_to):
    admin.host("h", 64)
    book("first", 8, 9, 8, by=tenant)
    book("second", 9, 10, 8, by=tenant)
    old = place("old", 8, by=tenant, lease="first")
    tenant.request("new", 8, lease="second")
    go_to(9)
    assert (tenant.get("requests/new/")["reason"], held(admin)) == ("It waits for its project's quota of VCPU.", 8)
    admin.report(old["id"], "DELETED")
    go_to(9.1)
    assert admin.get("requests/new/")["host"] == "h"


def test_the_guard_refuses_an_action_that_never_asked_it(admin, tenant):
    tenant.request("r", 8)
    with pytest.raises(Conflict, match="would pass its quota"), ledger.write(COMMAND_LINE) as tx:
        request = Request.objects.get(name="r")
        request.resources = {"VCPU": 9}
        statuses.store(tx, [request])


def test_the_audit_tells_a_lowered_quota_from_an_escape(admin, tenant):
    tenant.request("a", 4)
    tenant.request("b", 4)
    admin.patch("projects/shop/", {"quota": {"VCPU": 2}})
    assert invariants.breaches() == []
    tenant.delete("requests/b/", 202)
    assert invariants.breaches() == []
    Project.objects.filter(name="shop").update(used_when_lowered={})
    assert invariants.breaches() == ["Project shop is past its quota: it holds 4 VCPU, and may hold 2."]


def test_a_lease_over_quota_is_refused_before_any_search(tenant, book, monkeypatch):
    monkeypatch.delattr("scheduler.engine.rebooking.rebook")
    assert book("l", 9, 10, 1, by=tenant, count=1000, expect=409)["code"] == "quota_exceeded"
