"""Guests that a host had before its agent, as the server and its pages see them."""

from uuid import UUID, uuid4

import pytest

from scheduler.agent.drivers.simulated import SimulatedGuest
from scheduler.agent.foreign_guests import ForeignGuests
from scheduler.agent.protocol import Ability
from scheduler.agent.state import Identity, load_identity
from tests.agent.conftest import fleet
from tests.pages.visitor import Visitor
from tests.reviews.calls import adopt, finish, later, migrate, unknown
from tests.reviews.conftest import backup

__all__ = ["backup", "fleet"]


def by_hand(agent, name, cpus=1, running=True, id=None):
    id = id or uuid4()
    agent.driver.foreign.put(id, SimulatedGuest(name=name, resources={"VCPU": cpus}, running=running))
    return {"id": str(id)}


def listed(admin, host="a"):
    return sorted(guest["name"] for guest in admin.all(f"hosts/{host}/unknown-guests/"))


def attention(admin):
    return {each["kind"]: each["count"] for each in admin.get("overview/")["attention"]}


@pytest.fixture
def agent(fleet):
    return fleet.add("a")


def test_its_room_is_held_while_it_is_there_and_no_review_opens(fleet, admin, agent):
    guest = by_hand(agent, "wiki", 3)
    fleet.settle()
    waiting = fleet.run("new", 2)
    assert (waiting["status"], attention(admin)) == ("WAITING", {"foreign_guest": 1})
    assert (admin.get("review/")["open"], unknown(admin)) == (False, [])
    revision = admin.get("events/")["revision"]
    fleet.settle()
    assert admin.get("events/")["revision"] == revision
    agent.driver.foreign.remove(UUID(guest["id"]))
    fleet.settle()
    fleet.settle()
    assert (listed(admin), fleet.read(waiting, "status")) == ([], "RUNNING")


def test_several_are_adopted_all_or_none_and_one_is_left_alone(fleet, admin, tenant, agent):
    _, _, router = by_hand(agent, "wiki"), by_hand(agent, "build", running=False), by_hand(agent, "router")
    fleet.settle()
    admin.patch(f"hosts/a/unknown-guests/{router['id']}/", {"left_alone": True})
    admin.patch("projects/shop/", {"quota": {"VCPU": 1}})
    assert "quota" in admin.call("POST", "hosts/a/unknown-guests/adopt/", {"project": "shop"}).json()["detail"]
    admin.patch("projects/shop/", {"quota": {"VCPU": 2}})
    admin.post("hosts/a/unknown-guests/adopt/?dry_run=true", {"project": "shop"})
    assert listed(admin) == ["build", "router", "wiki"]
    admin.post("hosts/a/unknown-guests/adopt/", {"project": "shop"})
    fleet.settle()
    mine = {each["name"]: (each["status"], each["adopted"]) for each in tenant.all("requests/")}
    assert mine == {"wiki": ("RUNNING", True), "build": ("STOPPED", True)}
    assert (listed(admin), fleet.used("a"), attention(admin)) == (["router"], 3, {})
    assert admin.post("hosts/a/unknown-guests/adopt/", {"project": "shop"})["results"] == []
    assert (
        "adopted"
        in tenant.post("requests/wiki/rebuild/", {"image": admin.post("images/", {"name": "x"})["id"]}, 409)["detail"]
    )
    tenant.delete("requests/wiki/?delete_disks=true", 403)


@pytest.mark.parametrize("order", ["delete", "move", "stop"])
def test_an_order_given_before_its_host_has_taken_it_over_is_carried_out(fleet, admin, agent, order):
    other, guest = fleet.add("b"), by_hand(agent, "wiki")
    fleet.settle()
    adopt(admin, "a", guest)
    if order == "delete":
        admin.delete("requests/wiki/", 202)
    elif order == "move":
        admin.post("requests/wiki/move/", {"auto_confirm": True})
        other.step()
    else:
        admin.post("requests/wiki/power/", {"action": "stop"}, 202)
    fleet.settle()
    ends = {"delete": ({}, {}), "move": ({}, {"wiki": True}), "stop": ({"wiki": False}, {})}
    assert ((agent.has(), other.has()), agent.driver.foreign.all()) == (ends[order], {})


@pytest.mark.parametrize("host", ["a", "b"])
@pytest.mark.parametrize("record", ["is not written yet", "is lost"])
def test_a_guest_shrinks_before_its_claim_does_although_its_record(fleet, admin, agent, record, host):
    other, guest = fleet.add("b"), by_hand(agent, "wiki", 3)
    fleet.settle()
    adopt(admin, "a", guest)
    if record == "is lost":
        fleet.settle()
        agent.guests.records.remove(UUID(guest["id"]))
    admin.post("requests/wiki/move/", {"resources": {"VCPU": 1}, "host": host, "auto_confirm": True})
    other.settle()
    agent.settle()
    arrived = (agent if host == "a" else other).driver.guests.get(UUID(guest["id"]))
    assert arrived.resources == {"VCPU": 1}
    fleet.settle()
    assert (fleet.used(host), fleet.read(guest, "status")) == (1, "RUNNING")


def test_it_does_not_move_to_an_agent_that_cannot_take_it(fleet, admin, agent):
    old, guest = fleet.add("b"), by_hand(agent, "wiki")
    report = old.guests.describe()
    report.abilities["vm"] = Ability(driver="simulated", actions=["migrate"])
    old.client.report_host(report)
    fleet.settle()
    adopt(admin, "a", guest)
    assert "adopted guest" in admin.post("requests/wiki/move/", {}, 409)["detail"]


def test_one_that_turns_up_on_leased_room_degrades_the_lease(fleet, admin, agent):
    admin.post("leases/", {"name": "all", "resources": {"VCPU": 4}, "start": later(600), "end": later(1200)})
    guest = by_hand(agent, "wiki")
    fleet.settle()
    assert admin.get("leases/all/")["degraded"]
    admin.delete(f"hosts/a/unknown-guests/{guest['id']}/", 202)
    fleet.settle()
    assert (agent.driver.foreign.all(), agent.has(), listed(admin)) == ({}, {}, [])


def test_it_is_never_preempted_and_says_why_it_has_no_explanation(fleet, admin, agent):
    guest, _ = by_hand(agent, "wiki", 2), by_hand(agent, "router", 2)
    fleet.settle()
    adopt(admin, "a", guest)
    assert (fleet.run("urgent", 2, priority=9)["status"], fleet.read(guest, "preempt_at")) == ("WAITING", None)
    assert "adopted where it ran" in admin.get("requests/wiki/explanation/", 404)["detail"]


def test_it_joins_a_group_whose_rule_then_guides_its_move(fleet, admin, agent):
    fleet.add("b"), fleet.add("c", 2)
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    fleet.run("twin", on="b", group="apart")
    guest = by_hand(agent, "wiki")
    fleet.settle()
    adopt(admin, "a", guest)
    admin.patch("requests/wiki/", {"group": "apart"})
    migrate(fleet, guest)
    assert fleet.read(guest, "status", "host", "adopted") == ("RUNNING", "c", True)


def test_a_drain_names_it_until_it_is_adopted_and_then_moves_it(fleet, admin, agent):
    fleet.add("b")
    guest = by_hand(agent, "wiki")
    fleet.settle()
    drain = {"kind": "drain", "hosts": ["a"]}
    [blocker] = admin.post("plans/", drain)["blockers"]
    assert "adopt or remove" in blocker["reason"]
    adopt(admin, "a", guest)
    plan = admin.post("plans/", drain)
    assert (plan["blockers"], plan["moves"]["total"]) == ([], 1)


def test_a_name_that_is_taken_refuses_them_all_and_that_one_is_adopted_under_another(fleet, admin, agent):
    fleet.run("wiki")
    guest, _ = by_hand(agent, "wiki"), by_hand(agent, "build")
    fleet.settle()
    assert "'wiki'" in admin.post("hosts/a/unknown-guests/adopt/", {"project": "admin"}, 409)["detail"]
    assert (listed(admin), adopt(admin, "a", guest, name="old-wiki")["name"]) == (["build", "wiki"], "old-wiki")


def test_an_adoption_that_a_restore_lost_is_made_again(fleet, admin, agent, backup):
    other, guest = fleet.add("b"), by_hand(agent, "wiki")
    fleet.settle()
    backup.take()
    adopt(admin, "a", guest, name="docs")
    fleet.settle()
    backup.restore()
    fleet.settle()
    assert (unknown(admin), agent.has()) == ([("a", "docs")], {"wiki": True})
    assert adopt(admin, "a", guest)["adopted"]
    finish(admin)
    migrate(fleet, guest, host="b")
    assert other.has() == {"wiki": True}


def test_a_removal_from_before_a_restore_is_void(fleet, admin, agent, backup):
    guest = by_hand(agent, "wiki")
    fleet.settle()
    admin.delete(f"hosts/a/unknown-guests/{guest['id']}/?delete_disks=true", 202)
    backup.take()
    backup.restore()
    fleet.settle()
    assert (listed(admin), len(agent.driver.foreign.all())) == (["wiki"], 1)


def test_a_guest_that_automation_started_is_not_counted_twice(fleet, admin):
    admin.host("a")
    admin.report(fleet.run("web", 2)["id"], "RUNNING")
    agent = fleet.add("a", token=fleet.token(host="a"))
    by_hand(agent, "web", 2)
    fleet.settle()
    assert (listed(admin), fleet.used("a")) == ([], 2)


def test_an_agent_passes_over_the_names_that_it_is_told_to(agent):
    by_hand(agent, "ci-17"), by_hand(agent, "wiki")
    assert [guest.name for guest in ForeignGuests([agent.driver], ["ci-*"]).scan().values()] == ["wiki"]


def test_only_a_new_state_folder_reports_them_unasked(tmp_path):
    made = load_identity(tmp_path, durable=False)
    released = Identity.model_validate(made.model_dump(include={"owner", "credential", "machine", "host"}))
    assert (made.reports_foreign_guests, released.reports_foreign_guests) == (True, False)


def test_the_pages_adopt_leave_and_delete(fleet, admin, tenant, agent):
    guests = [by_hand(agent, name) for name in ("<b>wiki", "build", "mail", "router")]
    fleet.settle()
    visitor, host = Visitor("admin"), f"/hosts/{agent.welcome.host}/"
    assert "/foreign-guests/" in visitor.get("/").html and "&lt;b&gt;wiki" in visitor.get("/foreign-guests/").html
    assert '<td class="name">mail</td>' in visitor.get(host).html.partition('id="claims"')[2]
    assert "left alone" in visitor.get(f"{host}unknown-guests/{guests[3]['id']}/leave/").submit().text
    visitor.get(f"{host}unknown-guests/{guests[0]['id']}/adopt/").submit(project="shop", name="wiki")
    assert "Adopted 2 guests" in visitor.get(f"{host}unknown-guests/adopt/").submit(project="shop").text
    assert sorted(each["name"] for each in tenant.all("requests/")) == ["build", "mail", "wiki"]
    assert "delete_disks" not in Visitor("tenant").get(f"/requests/{guests[0]['id']}/delete/").html
    visitor.get(f"/requests/{guests[0]['id']}/delete/").submit(delete_disks="on")
    doomed = [each.name for each in agent.client.sync(agent.guests.holdings()).assignments if each.delete_disks]
    assert doomed == ["wiki"]
