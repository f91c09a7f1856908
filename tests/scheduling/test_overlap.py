"""A pass that is decided while the last one is stored gives what it would have given after it."""

import random
from contextlib import nullcontext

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
