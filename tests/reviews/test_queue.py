"""Holds, preemptions and time limits after the ledger has gone back in time."""

import pytest

from tests.reviews.calls import decide, finish, held


def warned(fleet):
    return {request["name"] for request in fleet.admin.all("requests/") if request["preempt_at"]}


@pytest.mark.parametrize("step", ["drop", "proceed"])
def test_a_victim_that_was_spared_after_the_backup_waits_for_the_review(fleet, admin, clock, past, step):
    agent = fleet.add("a")
    victim = fleet.run("victim", 4, preemptible=True)
    newcomer = fleet.run("newcomer", 4, priority=5)
    assert warned(fleet) == {"victim"}
    past.take()
    admin.delete("requests/newcomer/", 202)
    fleet.settle()
    clock.jump(300)
    past.restore()
    agent.settle()
    clock.run(20, heard=[agent])
    fleet.settle()
    assert (agent.has(), held(admin)) == ({"victim": True}, [("expiry", "victim")])

    decide(admin, "expiry", victim, step)
    if step == "drop":
        admin.delete("requests/newcomer/", 202)
    finish(admin)
    clock.run(200, heard=[agent])
    fleet.settle()
    assert agent.has() == {"victim" if step == "drop" else "newcomer": True}
    assert fleet.read(newcomer, "status") == ("DELETED" if step == "drop" else "RUNNING")


def test_no_older_guest_is_preempted_while_the_review_is_open(fleet, admin, clock, past):
    agent = fleet.add("a")
    fleet.run("dear", 4, preemptible=True)
    past.take()
    fleet.run("tiny", resources={"MEMORY_MB": 1})
    past.restore()
    agent.settle()
    fleet.run("newcomer", 4, priority=5)
    clock.run(200, heard=[agent])
    fleet.settle()
    assert agent.has()["dear"] and ("expiry", "dear") in held(admin)


def test_a_restored_hold_keeps_its_room_and_is_served(fleet, admin, clock, past, settings):
    settings.HOLD_AFTER_SECONDS = 0
    agent = fleet.add("a")
    fleet.run("running", 2)
    whole = fleet.run("whole", 4)
    past.take()
    admin.delete("requests/whole/", 202)
    admin.delete("requests/running/", 202)
    fleet.settle()
    past.restore()
    agent.settle()
    assert fleet.read(whole, "queue")["holding"]
    assert fleet.run("late", 1)["status"] == "WAITING"
    finish(admin)
    admin.delete("requests/running/", 202)
    fleet.settle()
    assert agent.has() == {"whole": True}
