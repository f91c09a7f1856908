"""A pass that is decided while the last one is stored gives what it would have given after it."""

import random
from collections import Counter
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from scheduler.actions.scheduling import overlap, passes, worker
from scheduler.models import Request
from scheduler.queries.accounting import invariants

pytestmark = [pytest.mark.both_databases, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def ahead(settings, monkeypatch):
    """For each pass that was stored in a backlog, the pass that was ready after it, or None."""
    settings.SCHEDULER_BATCH_SIZE = 4
    monkeypatch.setattr(passes, "LARGEST_PASS", 4)
    monkeypatch.setattr(passes, "CPU_SECONDS", 60)
    taken, real = [], overlap.NextPass.take
    monkeypatch.setattr(overlap.NextPass, "take", lambda *a, **k: taken.append(real(*a, **k)) or taken[-1])
    return taken


def test_hosts_shares_quota_and_groups_come_out_as_without_it(admin, ahead, monkeypatch, caplog):
    def play(run):
        rng, projects = random.Random(0), [f"{run}-{name}" for name in "ab"]
        size = {"VCPU": 1, f"CUSTOM_{run}": 1}
        for number in range(6):
            admin.host(f"{run}-{number}", cpus=8, inventory={f"CUSTOM_{run}": 8})
        for project, share, quota in zip(projects, (1, 3), (14, 99), strict=True):
            admin.post(
                "projects/", {"name": project, "share": share, "quota": {"VCPU": quota}, "queue_over_quota": True}
            )
            admin.post("groups/", {"name": "apart", "project": project, "policy": "anti-affinity"})
        asked = [{"name": f"r{n}", "project": rng.choice(projects), "resources": size} for n in range(60)]
        asked = [each | {"group": "apart"} if n % 7 == 0 else each for n, each in enumerate(asked)]
        admin.post("requests/bulk/", {"requests": asked})
        worker.schedule_pending()
        assert invariants.breaches() == []
        stored = Request.objects.filter(project__name__in=projects).order_by("revision")
        return [(each.name, each.status, each.host and each.host.name[-1]) for each in stored]

    with_overlap = play("ONE")
    assert sum(map(bool, ahead)) >= 3
    assert caplog.records == []
    assert {"WAITING", "SCHEDULED_DEPLOY"} == {status for _, status, _ in with_overlap}
    for request in admin.all("requests/"):
        admin.delete(f"requests/{request['id']}/?force=true", 202)
    for host in admin.all("hosts/"):
        admin.delete(f"hosts/{host['id']}/")
    monkeypatch.setattr(overlap, "next_passes", nullcontext)
    assert play("TWO") == with_overlap


@pytest.mark.parametrize("meanwhile", ["delete", "disable", "shrink"])
def test_a_pass_that_was_decided_ahead_is_checked_against_what_came_between(admin, ahead, monkeypatch, meanwhile):
    admin.host("h", cpus=99)
    admin.post("requests/bulk/", {"requests": [{"resources": {"VCPU": 1}}] * 24})
    between, real = [], worker._decide

    def decide(limit, state, *, ready=None, **options):
        if ready and not between:
            between.append(ready.outcomes[0].unit[0].id)
            if meanwhile == "delete":
                admin.delete(f"requests/{between[0]}/", 202)
            else:
                placed = len(admin.all("claims/"))
                admin.patch(
                    "hosts/h/", {"enabled": False} if meanwhile == "disable" else {"inventory": {"VCPU": placed}}
                )
        return real(limit, state, ready=ready, **options)

    monkeypatch.setattr(worker, "_decide", decide)
    worker.schedule_pending()
    assert Request.objects.get(id=between[0]).status == ("DELETED" if meanwhile == "delete" else "WAITING")
    assert not Request.objects.filter(status="REQUESTED_NEW").exists()
    assert invariants.breaches() == []


@pytest.fixture
def one_slice(admin, ahead, monkeypatch):
    """Ends a slice once a pass has been decided ahead, and gives that pass."""

    def run():
        worker.schedule_pending()
        admin.post("requests/bulk/", {"requests": [{"resources": {"VCPU": 1}}] * 24})
        with monkeypatch.context() as clock:
            clock.setattr(worker, "time", SimpleNamespace(monotonic=lambda: 2 * any(ahead)))
            assert not worker.schedule_pending(1)
        return ahead[-1]

    monkeypatch.setattr(overlap, "KEPT_SECONDS", 600)
    monkeypatch.setattr(worker, "_left_over", overlap.LeftOver())
    admin.host("h", cpus=99)
    return run


def test_the_next_slice_starts_with_the_pass_that_was_left_over(admin, one_slice, monkeypatch):
    left, stored, real = one_slice(), [], worker._store
    gone = left.outcomes[0].unit[0].id
    admin.delete(f"requests/{gone}/", 202)
    monkeypatch.setattr(worker, "_store", lambda done, *rest: stored.append(done) or real(done, *rest))
    worker.schedule_pending()
    assert stored[0] is left
    assert Counter(Request.objects.values_list("status", flat=True)) == {"SCHEDULED_DEPLOY": 23, "DELETED": 1}
    assert invariants.breaches() == []


def test_a_pass_that_was_left_over_does_not_take_room_that_opened_for_one_who_waits(admin, one_slice):
    admin.request("large", cpus=100, priority=5)
    assert one_slice()
    admin.patch("hosts/h/", {"inventory": {"VCPU": 100 + len(admin.all("claims/"))}})
    worker.schedule_pending()
    assert admin.get("requests/large/")["status"] == "SCHEDULED_DEPLOY"


def test_a_pass_is_not_kept_for_long(admin, one_slice, monkeypatch):
    monkeypatch.setattr(overlap, "KEPT_SECONDS", 0)
    assert one_slice()
    assert worker._left_over.take() is None
