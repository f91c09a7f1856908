"""What happens between a plan and its commit, and between threads."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import connection

from scheduler.actions.accounting import ledger
from scheduler.actions.fleet import hosts
from scheduler.actions.scheduling import backlog, commits, passes, trials, worker
from scheduler.actors import COMMAND_LINE, SCHEDULER
from scheduler.errors import Conflict
from scheduler.models import Change, Request
from scheduler.queries.accounting import invariants, snapshots
from tests.clients import Api

pytestmark = pytest.mark.both_databases


def commit(plan):
    with ledger.write(SCHEDULER) as tx:
        commits.commit(tx, plan)


@pytest.mark.parametrize(
    ("meanwhile", "outcome"),
    [
        (("PATCH", "hosts/a/", {"enabled": False}), "b"),
        (("PATCH", "hosts/a/", {"inventory": {"VCPU": 1}}), "b"),
        (("DELETE", "hosts/a/"), "b"),
        (("PATCH", "projects/admin/", {"confined": True}), None),
        (("PATCH", "requests/r/", {"resources": {"VCPU": 99}}), None),
        (("DELETE", "requests/r/"), None),
        (("PATCH", "hosts/b/", {"enabled": False}), "a"),
    ],
)
def test_a_pick_is_checked_again_under_the_lock(admin, schedule, meanwhile, outcome):
    admin.host("a", cpus=8)
    admin.host("b", cpus=4)
    request = admin.request("r", 2)
    plan = passes.decide_pass(10)
    assert admin.call(*meanwhile).status_code < 300
    commit(plan)
    schedule()
    assert admin.get(f"requests/{request['id']}/")["host"] == outcome


def test_two_workers_with_one_plan_place_it_once(admin):
    admin.host("h")
    admin.request("r")
    for plan in [passes.decide_pass(10), passes.decide_pass(10)]:
        commit(plan)
    assert len(admin.all("claims/")) == 1


@pytest.mark.parametrize("wait", [True, False])
def test_room_that_opens_during_a_pass_is_not_missed(admin, schedule, wait):
    admin.request("r", wait=wait)
    slow = passes.decide_pass(10)
    admin.host("h")
    other = passes.decide_pass(10)
    other.outcomes.clear()
    commit(other)
    commit(slow)
    schedule()
    assert admin.get("requests/r/")["host"] == "h"


def test_a_refused_write_leaves_no_trace_in_the_snapshot(admin):
    with pytest.raises(Conflict), ledger.write(COMMAND_LINE) as tx:
        hosts.create(tx, hosts.NewHost(name="h"))
        assert len(snapshots.current().topology.slots) == 1
        hosts.create(tx, hosts.NewHost(name="h"))
    assert snapshots.current().topology.slots == {}


def test_a_snapshot_behind_a_pruned_log_is_loaded_afresh(admin):
    admin.host("a")
    behind = snapshots.current()
    admin.host("b")
    Change.objects.all().delete()
    admin.host("c")
    assert len(snapshots.advance(behind, snapshots.head().stamp).topology.slots) == 3


def test_a_read_that_a_write_overtakes_keeps_its_state_without_loading_the_fleet(transactional_db, admin, monkeypatch):
    def add_a_host():
        Api.in_process(admin.token).host("b")
        connection.close()

    admin.host("a")
    with snapshots.one_state(), ThreadPoolExecutor(1) as other_thread:
        began = snapshots.head().stamp
        other_thread.submit(add_a_host).result()
        monkeypatch.setattr(snapshots, "load", lambda: pytest.fail("The whole fleet was loaded."))
        assert snapshots.current().stamp == began != snapshots.remembered().stamp
    assert len(snapshots.current().topology.slots) == 2


def test_threads_that_submit_and_schedule_keep_capacity_and_quota(transactional_db, admin):
    admin.host("h", cpus=10)
    admin.patch("projects/admin/", {"quota": {"requests": 25}})
    together = threading.Barrier(8)

    def work(_):
        api, answers = Api.in_process(admin.token), []
        together.wait()
        for _ in range(5):
            answers.append(api.call("POST", "requests/", {"resources": {"VCPU": 1}}).status_code)
            worker.schedule_pending()
        connection.close()
        return answers

    with ThreadPoolExecutor(8) as pool:
        answers = sorted(status for each in pool.map(work, range(8)) for status in each)
    assert answers == [201] * 25 + [409] * 15
    assert (len(admin.all("claims/")), invariants.breaches()) == (10, [])
    revisions = [event["revision"] for event in admin.all("events/")]
    assert revisions == sorted(set(revisions))


def test_a_pick_is_checked_against_a_claim_made_meanwhile(admin, schedule):
    admin.host("h", cpus=2)
    admin.request("slow", 2)
    slow = passes.decide_pass(10)
    admin.request("quick", 2)
    decided = trials.decide(snapshots.current(), [[Request.objects.get(name="quick")]])
    quick = passes.Pass(snapshots.head(), decided)
    commit(quick)
    commit(slow)
    schedule()
    assert [request["status"] for request in admin.all("requests/")] == ["WAITING", "SCHEDULED_DEPLOY"]


def test_a_stalled_worker_does_not_keep_a_backlog(admin, schedule, settings, monkeypatch):
    settings.SCHEDULER_BATCH_SIZE = 2
    schedule()
    admin.post("requests/bulk/", {"requests": [{"resources": {"VCPU": 1}}] * 9})
    monkeypatch.setattr(backlog, "STALLED_AFTER", timedelta(hours=1))
    with backlog.turn() as other_worker:
        assert other_worker.goes_on()
        schedule()
        assert admin.all("requests/?status=WAITING") == []
        monkeypatch.setattr(backlog, "STALLED_AFTER", timedelta(0))
        schedule()
        assert len(admin.all("requests/?status=WAITING")) == 9


@pytest.mark.skipif(connection.vendor != "postgresql", reason="about PostgreSQL's planner")
def test_placing_does_not_read_the_whole_request_table_for_each_row(admin, schedule):
    cursor = connection.cursor()
    cursor.execute("ANALYZE scheduler_request")
    for count in (10, 300):
        admin.post("requests/bulk/", {"requests": [{"resources": {"VCPU": 1}}] * count})
        worker.schedule_pending()
        connection.check_constraints()
    cursor.execute("SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 'scheduler_request'")
    assert cursor.fetchone()[0] < 5000


def test_two_changed_copies_of_one_request_are_each_decided_as_they_are(admin):
    admin.host("h", cpus=4)
    stored = Request.objects.get(id=admin.request("r", 99)["id"])
    copies = [copy.copy(stored), copy.copy(stored)]
    for each, cpus in zip(copies, (1, 2), strict=True):
        each.id, each.sequence, each.own_resources = uuid4(), stored.sequence + cpus, {"VCPU": cpus}
    decided = trials.decide(snapshots.current(), [[each] for each in copies])
    assert [[*each.decisions[0].allocation.values()] for each in decided] == [[{"VCPU": 1}], [{"VCPU": 2}]]
