"""A short round on hosts with agents, and proof that each of its verdicts can fail."""

import copy
from functools import partial

import pytest

from scheduler import tasks
from tests.agent.conftest import clock, fleet
from tests.faults import clusters, guest_rounds, judge
from tests.faults.guest_rounds import GuestRound
from tests.faults.witness import Witness, WitnessedDriver
from tests.reviews.calls import later
from tests.reviews.conftest import backup

__all__ = ["backup", "clock", "fleet"]


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    with clusters.embedded(tmp_path_factory.mktemp("agents"), for_agents=True) as cluster:
        round = GuestRound(cluster, seed=1)
        return round, round.play(list(guest_rounds.FAULTS)), cluster.installation.log()


def test_no_guest_is_lost_or_runs_twice(played):
    round, findings, log = played
    assert findings == [], log[-5000:]
    assert round.faults == list(guest_rounds.FAULTS)
    assert round.record.settled.count("review") >= 3 and round.witness.seen["migrations"]
    assert round.witness.seen["failovers"] == 1


DAMAGE = {
    "Not in the ledger": lambda ending: ending.guests.update({("stray", "host-0"): (1, True)}),
    "Not on its host": lambda ending: ending.guests.popitem(),
    "Claim missing": lambda ending: ending.claims.clear(),
    "Claim left over": lambda ending: ending.claims.append(ending.claims[0]),
}


@pytest.mark.parametrize("finding", DAMAGE)
def test_the_judge_sees_a_ledger_that_differs_from_the_hosts(played, finding):
    DAMAGE[finding](ending := copy.deepcopy(played[0].ending))
    assert any(each.startswith(finding) for each in judge.ledger_matches_hosts(ending))


@pytest.mark.parametrize("guarded", [True, False])
def test_the_witness_sees_what_a_restore_does_once_its_review_is_taken_out(
    fleet, admin, clock, backup, monkeypatch, guarded
):
    witness = Witness()
    for name in "ab":
        monkeypatch.setattr("tests.agent.stepped.SimulatedDriver", partial(WitnessedDriver, witness, name))
        fleet.add(name)
    extended = fleet.run("extended", on="a", expires_at=later(60))
    admin.patch("hosts/b/", {"enabled": False})
    queued = admin.request("queued")
    backup.take()
    admin.patch("requests/extended/", {"expires_at": None})
    admin.patch("hosts/a/", {"enabled": False}), admin.patch("hosts/b/", {"enabled": True})
    fleet.settle()
    if not guarded:
        monkeypatch.setattr("scheduler.actions.accounting.reviews.put_in_doubt", lambda *_: None)
    backup.restore()
    clock.jump(120)
    tasks.keep_time()
    fleet.settle()
    wrong = {f"Removed without an order: {extended['id']} on a.", f"Runs twice: {queued['id']} on a and b."}
    assert set(witness.findings) == (set() if guarded else wrong)
