"""Writes that wait together share a commit, and each still gets the verdict that it would have got in its turn."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.db import DataError, IntegrityError, OperationalError, connection, connections
from django.utils import timezone

from portal.http import pacing, writes
from scheduler.actions.accounting import ledger, shared_commits
from scheduler.actions.fleet import hosts
from scheduler.actors import COMMAND_LINE
from scheduler.db import rows, statements
from scheduler.db.sqlite import write_turns
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Conflict, Unavailable
from scheduler.models import Event, Project, Provider
from scheduler.queries.accounting import invariants, snapshots
from tests.clients import Api
from tests.parts import eventually

pytestmark = [pytest.mark.both_databases, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def commits(monkeypatch):
    """The revision after each commit."""
    seen = []
    monkeypatch.setattr(ledger, "after_commit", [lambda committed: seen.append(committed.revision)])
    monkeypatch.setattr(shared_commits, "MAX_SECONDS", 60)
    return seen


def outcome(call):
    """For a thread of its own: what the call gave or raised."""
    try:
        return call()
    except Exception as error:
        return error
    finally:
        connections.close_all()


def in_line(*calls):
    """Lets each call queue for the lock in this order."""
    with ThreadPoolExecutor(len(calls)) as pool:
        with write_turns.turn:
            started = []
            for call in calls:
                started.append(pool.submit(outcome, call))
                eventually(lambda: len(shared_commits._line) == len(started))
        return [each.result() for each in started]


def writing(perform):
    return lambda: shared_commits.write(COMMAND_LINE, perform)


def new_host(name, then=lambda: None):
    def perform(tx):
        host = hosts.create(tx, hosts.NewHost(name=name, inventory={"VCPU": 4}))
        then()
        return host.name

    return writing(perform)


def stored_hosts():
    """The tables, this process's snapshot and one that is replayed from the change records must agree."""
    names = sorted(Provider.objects.values_list("name", flat=True))
    assert sorted(each.name for each in snapshots.remembered().topology.providers if each) == names
    revisions = list(Event.objects.order_by("revision").values_list("revision", flat=True))
    assert revisions == list(range(1, len(revisions) + 1))
    assert invariants.breaches() == []
    return names


def refuse():
    raise Conflict("No.")


def break_a_constraint():
    rows.insert([Project(name="twin"), Project(name="twin")])


def send_what_cannot_be_sent():
    if connection.vendor == "sqlite":
        raise DataError
    statements.send("SELECT %s", ["\x00"])


def test_writes_that_wait_share_one_commit_and_see_those_ahead(commits):
    new_host("first")()
    before = snapshots.remembered()
    answers = in_line(new_host("a"), new_host("b"), new_host("a"), new_host("c"))
    assert [getattr(each, "code", each) for each in answers] == ["a", "b", "name_taken", "c"]
    assert commits == [1, 4]
    assert stored_hosts() == ["a", "b", "c", "first"]
    assert snapshots._replayed(before).topology.providers == snapshots.remembered().topology.providers


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    ("fault", "raised"),
    [(refuse, Conflict), (break_a_constraint, IntegrityError), (send_what_cannot_be_sent, DataError)],
)
def test_a_write_that_fails_is_undone_alone(commits, place, fault, raised):
    calls = [new_host("a"), new_host("b")]
    calls.insert(place, new_host("failed", fault))
    answers = in_line(*calls)
    assert isinstance(answers.pop(place), raised)
    assert (answers, commits, stored_hosts()) == (["a", "b"], [2], ["a", "b"])


def test_if_the_commit_fails_no_write_and_no_refusal_is_answered_as_if_it_stood(commits, monkeypatch):
    @contextmanager
    def failing(*, keep, real=statements.transaction):
        with real(keep=False):
            yield
        raise OperationalError("The disk is gone")

    monkeypatch.setattr(snapshots, "_latest", Snapshot())
    with monkeypatch.context() as patched:
        patched.setattr(statements, "transaction", failing)
        answers = in_line(new_host("a"), new_host("b"), new_host("a"))
    assert list(map(type, answers)) == [OperationalError, Unavailable, Unavailable]
    assert (commits, stored_hosts()) == ([], [])
    assert new_host("a")() == "a"


def test_a_write_is_visible_to_other_connections_when_it_is_answered(commits):
    def then_read(name):
        return lambda: Provider.objects.filter(name=new_host(name)()).exists()

    assert in_line(then_read("a"), then_read("b"), new_host("slow", lambda: time.sleep(0.3))) == [True, True, "slow"]


def test_a_commit_takes_only_so_many_writes_and_the_next_in_line_leads_the_rest(commits, monkeypatch):
    monkeypatch.setattr(shared_commits, "MAX_WRITES", 2)
    assert in_line(*map(new_host, "abcde")) == list("abcde")
    assert commits == [2, 4, 5]


def test_quota_idempotency_and_a_lease_hold_within_one_commit(admin, tenant, commits):
    admin.patch("projects/shop/", {"quota": {"VCPU": 3}})
    admin.host("h", cpus=4)
    lease = {"resources": {"VCPU": 3}, "count": 1, "start": "2999-01-01T00:00:00Z", "end": "2999-01-02T00:00:00Z"}

    def posting(by, path, body, **headers):
        return lambda: Api.in_process(by.token).call("POST", path, body, headers)

    once, key = {"name": "one", "resources": {"VCPU": 2}}, {"Idempotency-Key": "k"}
    commits.clear()
    replies = in_line(
        posting(tenant, "requests/", once, **key),
        posting(tenant, "requests/", once, **key),
        posting(tenant, "requests/", {"resources": {"VCPU": 2}}),
        posting(tenant, "requests/", {"resources": {"VCPU": 1}}),
        posting(admin, "leases/", lease | {"name": "first"}),
        posting(admin, "leases/", lease | {"name": "second"}),
    )
    assert [reply.status_code for reply in replies] == [201, 201, 409, 201, 201, 409]
    assert replies[1]["Idempotent-Replay"] == "true"
    assert (len(commits), admin.get("projects/shop/")["used"]["VCPU"], invariants.breaches()) == (1, 3, [])


def test_a_caller_is_charged_for_its_own_work_whichever_thread_does_it(commits):
    def spin():
        until = time.thread_time() + 0.3
        while time.thread_time() < until:
            pass

    def metered(call):
        def run():
            with pacing.metered(cost := pacing.Cost()):
                call()
            return cost.cpu_seconds

        return run

    leader, follower = in_line(metered(new_host("a")), metered(new_host("b", spin)))
    assert leader < 0.3 < follower


def test_those_in_line_give_up_in_time_and_are_then_not_written(commits, settings):
    settings.LOCK_TIMEOUT_SECONDS = 1
    with ThreadPoolExecutor(2) as pool, write_turns.turn:
        errors = [pool.submit(outcome, new_host(name)) for name in "ab"]
        assert [type(each.result()) for each in errors] == [Unavailable] * 2
    assert new_host("c")() == "c"
    assert stored_hosts() == ["c"]


def test_a_write_keeps_its_callers_time_zone_on_another_thread(commits, rf):
    def in_zone(name):
        def call():
            with timezone.override(name):
                return writes.for_call(rf.post("/"), COMMAND_LINE, lambda tx: timezone.get_current_timezone_name())

        return call

    assert in_line(in_zone("Asia/Tokyo"), in_zone("Europe/Oslo")) == ["Asia/Tokyo", "Europe/Oslo"]
