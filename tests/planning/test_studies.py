import io
import json

import pytest
from django.core.management import CommandError, call_command

from scheduler.actions.planning import studies
from scheduler.models import Study
from tests.pages.visitor import Visitor


@pytest.fixture
def fleet(admin, put):
    for name in "abc":
        admin.host(name, 8)
    admin.aggregate("r1", ["a", "b"], {"rack": "r1", "availability_zone": "east"})
    admin.aggregate("r2", ["c"], {"rack": "r2"})
    admin.post("flavors/", {"name": "m", "resources": {"VCPU": 2}})
    put(a=[4], b=[3], c=[2])


def test_losses_name_the_requests_with_nowhere_to_go(fleet, ask):
    racks = ask("losses", key="rack")["places"]
    assert [(each["place"], [r["name"] for r in each["homeless"]]) for each in racks] == [("r1", ["b0"]), ("r2", [])]
    assert ask("losses")["absorbed"] == 3
    assert [each["place"] for each in ask("losses", key="availability_zone", value="default")["places"]] == ["default"]


def test_what_if_compares_and_stores_nothing(admin, fleet, ask, place):
    place("big", 12)
    hosts = admin.all("hosts/")
    answer = ask(
        "what-if",
        add_hosts=[{"like": "a", "count": 2}],
        remove_hosts=["c"],
        metadata={"r1": {"cpu_allocation_ratio": 2}},
        add_requests=[{"flavor": "m", "count": 10}],
    )
    before, after = answer["before"], answer["after"]
    assert (before["hosts"], before["capacity"]["VCPU"], before["waiting"], before["fits"]) == (3, 24, 1, {"m": 7})
    assert (after["hosts"], after["capacity"]["VCPU"], after["waiting"], after["used"]["VCPU"]) == (4, 64, 0, 41)
    assert (answer["displaced"], answer["added"][0]["placed_today"], answer["added"][0]["placed"]) == (1, 7, 10)
    assert admin.all("hosts/") == hosts


@pytest.mark.parametrize(
    ("kind", "question", "status"),
    [
        ("losses", {"key": "row"}, 400),
        ("losses", {"key": "rack", "value": "r9"}, 400),
        ("what-if", {}, 400),
        ("what-if", {"add_hosts": [{"count": 2}]}, 400),
        ("what-if", {"metadata": {"r1": {"cpu_allocation_ratio": "high"}}}, 400),
        ("what-if", {"add_requests": [{"flavor": "m", "count": 6000}] * 2}, 400),
    ],
)
def test_a_bad_question_is_refused_at_once(admin, fleet, kind, question, status):
    admin.post(f"studies/{kind}/", question, status)
    assert admin.all("studies/") == []


def test_a_study_reports_progress_and_survives_its_worker(admin, fleet, work, monkeypatch):
    monkeypatch.setattr(studies, "SLICE_SECONDS", 0)
    monkeypatch.setattr(studies, "REPORT_SECONDS", 0)
    path = f"studies/{admin.post('studies/losses/', {}, 202)['id']}/"
    [run] = studies.take_up()
    assert studies.go_on(run)
    assert 0 < admin.get(path)["progress"] < 1
    assert studies.take_up() == []
    Study.objects.update(status_at=Study.objects.get().status_at - 2 * studies.ABANDONED_AFTER)
    work()
    assert admin.get(path)["status"] == "DONE"
    assert not studies.go_on(run)


def test_tenants_get_only_the_fixes_that_they_can_make(admin, tenant, fleet, place):
    admin.host("spare", 8, enabled=False)
    request = place("big", 8, by=tenant)
    found = tenant.get("requests/big/fixes/")["results"]
    assert [(fix["change"], fix["host"]) for fix in found] == [({"flavor": "m", "resources": {}}, None)]
    visitor = Visitor("tenant")
    assert "Use the smaller flavor m." in visitor.get(f"/requests/{request['id']}/fixes/").text
    assert visitor.get(f"/requests/{request['id']}/fix/?flavor=m").submit().saved
    assert tenant.get("requests/big/")["resources"] == {"VCPU": 2}
    assert admin.get("requests/a0/fixes/", 409)["code"] == "not_waiting"


def test_the_pages_ask_and_answer(fleet, work):
    visitor = Visitor("admin")
    assert "east 4 2" in visitor.get("/capacity/?by=zone&flavor=m").text
    assert "Name the flavor" in visitor.get("/capacity/?by=zone").text
    losses = visitor.get("/studies/losses/").submit(key="rack")
    what_if = visitor.get("/studies/what-if/").submit(count="1", like="a", add_requests={"m": "9"})
    plan = visitor.get("/plans/rebalance/").submit(goal="empty")
    assert "Working it out" in losses.text
    work()
    assert "1 request would have nowhere to go" in visitor.get(losses.url).text
    assert "9 would be placed. On today's fleet, 7 would" in visitor.get(what_if.url).text
    assert "Hosts in use 3 → 2" in visitor.get(plan.url).text
    assert (len(visitor.get("/studies/").rows), len(visitor.get("/plans/").rows)) == (2, 1)


def command(*arguments):
    call_command(*arguments, stdout=(out := io.StringIO()), stderr=io.StringIO())
    return out.getvalue()


def test_the_commands_give_the_same_answers(admin, fleet, place, monkeypatch):
    monkeypatch.setattr("portal.management.base.MoorageCommand.prepare_database", lambda self: None)
    assert json.loads(command("capacity", "m", "--json"))["results"] == [admin.get("capacity/?flavor=m")]
    assert "too little VCPU" in command("capacity")
    assert "More m" in command("what-if", "--add-hosts", "1", "a", "--set", "r1", "cpu_allocation_ratio", "2")
    assert "Nowhere to go" in command("losses")
    with pytest.raises(CommandError, match="1 of 2 losses"):
        command("losses", "rack")
    with pytest.raises(CommandError, match="b0 cannot be moved"):
        command("drain", "--aggregate", "r1", "--apply")
    assert "Hosts in use: 3 -> 2" in command("rebalance", "empty")
    plan = json.loads(command("drain", "a", "--apply", "--json"))
    assert "PAUSED" in command("plan", "pause", plan["id"])
    assert plan["id"] in command("plan")
    place("big", 8)
    assert "Move " in command("fixes", "big")
    assert "READY" in command("make-room", "big")
