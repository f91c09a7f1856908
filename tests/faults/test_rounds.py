"""Short rounds. `python -m benchmarks.faults` plays long ones."""

import copy

import pytest

from tests.faults import clusters, judge
from tests.faults.record import HOST_CPUS, QUOTA_CPUS, Span
from tests.faults.rounds import Round


def test_nothing_is_lost_on_postgresql_and_redis(tmp_path):
    with clusters.production(tmp_path) as cluster:
        round = Round(cluster, seed=1)
        assert round.play(len(round.kinds)) == [], cluster.installation.log()[-5000:]
    assert set(round.faults) == set(round.kinds)
    assert {"create", "move", "delete", "Placement create"} <= set(round.record.acknowledged)
    assert {"503", "no answer"} <= set(round.record.retried)


def test_a_removed_lock_is_caught(tmp_path):
    with clusters.production(tmp_path, without_lock=True) as cluster:
        assert Round(cluster, seed=1).play(0, writes_after=500)
        # Two writers drew one revision, and the events' primary key stopped the second.
        assert "duplicate key" in cluster.installation.log()


@pytest.fixture(scope="module")
def embedded_round(tmp_path_factory):
    with clusters.embedded(tmp_path_factory.mktemp("embedded")) as cluster:
        round = Round(cluster, seed=1)
        return round, round.play(len(round.kinds))


def test_nothing_is_lost_with_two_servers_on_one_sqlite_file(embedded_round):
    round, findings = embedded_round
    assert findings == []
    assert {"disk full", "no answer"} <= set(round.record.retried)


def placement_event(ending):
    return next(event for event in ending.events if event["data"].get("status") == "SCHEDULED_DEPLOY")


DAMAGE = {
    "Lost": lambda record, ending: ending.requests.pop(),
    "Unasked": lambda record, ending: ending.requests.append({**ending.requests[0], "id": "other"}),
    "Claim missing": lambda record, ending: ending.claims.pop(),
    "Claim left over": lambda record, ending: ending.claims.append(ending.claims[0]),
    "Over capacity": lambda record, ending: record.holds.append(Span(record.holds[0].place, HOST_CPUS, start=0)),
    "Over quota": lambda record, ending: vars(next(g.charge for g in record.guests if g.charge)).update(
        cpus=QUOTA_CPUS + 1
    ),
    "Placed twice": lambda record, ending: ending.events.append(placement_event(ending)),
    "Never scheduled": lambda record, ending: ending.requests[0].update(status="WAITING"),
    "Events differ": lambda record, ending: record.readers["SocketReader"].pop(3),
    "Event missed": lambda record, ending: [each.clear() for each in (ending.events, *record.readers.values())],
}


@pytest.mark.parametrize("finding", DAMAGE)
def test_the_judge_sees_each_kind_of_damage(embedded_round, finding):
    record, ending = copy.deepcopy((embedded_round[0].record, embedded_round[0].ending))
    DAMAGE[finding](record, ending)
    assert any(each.startswith(finding) for each in judge.findings(record, ending))
