"""A move leaves a request's candidate hosts only if none of them fits, and then says so."""

import pytest

OUTSIDE = "It goes outside its candidate hosts, because none of them can take it."


@pytest.fixture(autouse=True)
def fleet(admin, place):
    for name, cpus in {"a": 8, "b": 4, "c": 64}.items():
        admin.host(name, cpus)
    assert place("vm", 2, candidate_hosts=["a", "b"])["host"] == "a"


def previews(admin):
    """Where each way of moving it would go, and what it says of that."""
    explained = admin.post("requests/vm/explain-move/", {}, 200)
    [step] = admin.all(f"plans/{admin.post('plans/', {'hosts': ['a']})['id']}/steps/")
    evacuated = admin.post("hosts/a/evacuate/?dry_run=true", {"is_off": True}, 200)
    return {
        (explained["host"], explained.get("note")),
        (step["destination"], step["reason"]),
        (evacuated["moves"][0]["destination"], next((each["reason"] for each in evacuated["notes"]), None)),
    }


def test_a_move_keeps_to_the_list(admin):
    assert previews(admin) == {("b", None)}
    assert admin.post("requests/vm/move/", {})["destination"] == "b"


def test_a_move_leaves_a_full_list_and_says_so(admin, place):
    place("filler", 4, candidate_hosts=["b"])
    assert previews(admin) == {("c", OUTSIDE)}
    move = admin.post("requests/vm/move/", {})
    assert (move["destination"], admin.get(f"moves/{move['id']}/explanation/")["note"]) == ("c", OUTSIDE)


def test_a_resize_leaves_the_list_only_for_a_size_that_it_cannot_take(admin):
    explained = [admin.post("requests/vm/explain-move/", {"resources": {"VCPU": cpus}}, 200) for cpus in (8, 9)]
    assert [(each["host"], each.get("note")) for each in explained] == [("a", None), ("c", OUTSIDE)]


def test_an_admin_may_name_a_host_outside_the_list(admin):
    explained = admin.post("requests/vm/explain-move/", {"host": "c"}, 200)
    assert (explained["host"], "the move names another host" in explained["note"]) == ("c", True)


def test_a_rebalance_does_not_leave_the_list(admin):
    assert admin.post("plans/", {"kind": "rebalance"})["moves"]["total"] == 0


def test_a_move_off_a_list_of_one_does_not_blame_its_host(admin, place):
    place("single", 2, candidate_hosts=["a"])
    note = admin.post("requests/single/explain-move/", {}, 200)["note"]
    assert note == "It goes outside its candidate hosts, because the only one is the host that it leaves."
