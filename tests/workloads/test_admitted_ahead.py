"""Requests that are admitted before the lock is taken are stored as if they had been admitted under it."""

from uuid import UUID, uuid4

import pytest

from scheduler.actions.workloads import admission, admitted_ahead
from scheduler.actions.workloads.admission import Admission
from scheduler.queries.accounting import snapshots

pytestmark = pytest.mark.both_databases
THREE = {"requests": [{"name": f"r{n}", "flavor": "small"} for n in range(3)]}


@pytest.fixture
def meanwhile(admin, monkeypatch):
    """Calls to make once the requests have been admitted, before their write takes the lock."""
    calls, real = [], admitted_ahead._prepare

    def prepare(*arguments):
        prepared = real(*arguments)
        for call in calls:
            call()
        return prepared

    admin.post("flavors/", {"name": "small", "resources": {"VCPU": 1}})
    monkeypatch.setattr(admitted_ahead, "REQUESTS_UNDER_LOCK", 2)
    monkeypatch.setattr(admitted_ahead, "_prepare", prepare)
    return calls


@pytest.fixture
def under_lock(monkeypatch):
    """For each admission, whether the lock was held."""
    seen, real = [], Admission.new
    monkeypatch.setattr(Admission, "new", lambda *given: seen.append(bool(snapshots.open_write.get())) or real(*given))
    return seen


def test_a_bulk_and_an_import_admit_nothing_under_the_lock(admin, tenant, meanwhile, under_lock, schedule):
    meanwhile.append(lambda: admin.host(f"h{len(under_lock)}"))
    made = tenant.post("requests/bulk/", THREE)["results"]
    file = b"name,flavor\nr0,small\ns1,small\ns2,small\n"
    imported = tenant.post("import/requests/", file, 200, {"Content-Type": "text/csv"})
    assert under_lock == [False] * 6
    assert (imported["created"], imported["unchanged"]) == (2, 1)
    assert {each["created_at"] for each in made} == {admin.all("events/?after=0&prefix=request/")[0]["time"]}
    schedule()
    assert {each["status"] for each in admin.all("requests/")} == {"SCHEDULED_DEPLOY"}


def test_an_edit_that_comes_between_counts(admin, tenant, meanwhile):
    meanwhile.append(lambda: admin.patch("flavors/small/", {"resources": {"VCPU": 2}}))
    assert [each["resources"] for each in tenant.post("requests/bulk/", THREE)["results"]] == [{"VCPU": 2}] * 3


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (("DELETE", "flavors/small/"), "unknown_reference"),
        (("POST", "requests/", {"name": "r2", "project": "shop", "flavor": "small"}), "name_taken"),
        (("POST", "requests/", {"name": "other", "project": "shop", "flavor": "small"}), "quota_exceeded"),
    ],
)
def test_what_comes_between_can_refuse_them_all(admin, tenant, meanwhile, call, code):
    admin.patch("projects/shop/", {"quota": {"VCPU": 3}})
    meanwhile.append(lambda: admin.call(*call))
    assert tenant.call("POST", "requests/bulk/", THREE).json()["code"] == code
    assert len(admin.all("requests/")) == (call[0] == "POST")


def test_a_dry_run_and_a_repeat_give_the_whole_reply(tenant, meanwhile):
    assert len(tenant.post("requests/bulk/?dry_run=true", THREE | {"atomic": True})["results"]) == 3
    first, again = (tenant.post("requests/bulk/", THREE, headers={"Idempotency-Key": "k"}) for _ in range(2))
    assert first == again
    assert [each["name"] for each in first["results"]] == ["r0", "r1", "r2"]


def test_made_up_names_that_clash_are_made_longer(tenant, meanwhile, monkeypatch):
    monkeypatch.setattr(admission, "uuid4", lambda: UUID("0" * 8 + uuid4().hex[8:]))
    made = tenant.post("requests/bulk/", {"requests": [{"flavor": "small"}] * 3})["results"]
    made.append(tenant.post("requests/", {"flavor": "small"}))
    longer = [f"small-{UUID(each['id']).hex}" for each in made[1:]]
    assert [each["name"] for each in made] == ["small-00000000", *longer]
