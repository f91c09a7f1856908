"""Addresses, bandwidth and ports as the scheduler claims them, alone and beside its other features."""

import pytest

from scheduler.actions.accounting import ledger
from scheduler.actions.scheduling import commits, passes
from scheduler.actors import SCHEDULER
from scheduler.engine import size_mix
from scheduler.engine.queue import preemption
from scheduler.models import Consumer, Interface, Request
from scheduler.queries.accounting import invariants
from scheduler.queries.workloads import demands
from tests.moves import calls as moves
from tests.placement.clients import Placement, new_id
from tests.reviews import calls as reviews

BANDWIDTH = "NET_BW_EGR_KILOBIT_PER_SEC"
WEB = {"kind": "container", "image": "nginx", "ports": ["8080:80"]}


def at(address, network="lan"):
    return [{"network": network, "address": address}]


@pytest.mark.both_databases
def test_a_full_range_says_so_and_a_freed_address_is_given(admin, tenant, network, place, schedule, addresses):
    admin.host("h", 8), admin.host("off", enabled=False)
    network(cidr="10.0.0.0/30")
    first, _ = place("first", networks=["lan"]), place("second", networks=["lan"])
    assert place("third", by=tenant, networks=["lan"])["status"] == "WAITING"
    for api in (admin, tenant):
        assert api.get("requests/third/")["reason"] == "No host fits: network lan has no free address."
    assert place("impatient", networks=["lan"], wait=False)["status"] == "ERROR"
    assert admin.get("hosts/h/")["used"]["VCPU"] == 2
    admin.delete("requests/first/", 202)
    schedule()
    assert addresses() == {"first": ["10.0.0.1"], "second": ["10.0.0.2"]}
    admin.report(first["id"], "DELETED")
    schedule()
    assert addresses() == {"second": ["10.0.0.2"], "third": ["10.0.0.1"]}
    assert tenant.get("requests/third/")["address"] == "10.0.0.1"


def test_a_wider_range_places_who_waits(admin, network, place, schedule, addresses):
    admin.host("h")
    network(cidr="fd00::/126", excluded=["fd00::/126"])
    place("web", networks=["lan", "lan"])
    admin.patch("networks/lan/", {"excluded": ["fd00::2"]})
    schedule()
    assert addresses() == {"web": ["fd00::1", "fd00::3"]}
    assert len({each["mac"] for each in admin.get("requests/web/")["interfaces"]}) == 2


@pytest.mark.both_databases
def test_a_named_address_is_left_for_its_request_and_given_once(admin, network, place, schedule, addresses):
    admin.host("h", 8)
    network(cidr="10.0.0.0/29", gateway="10.0.0.6")
    for address in ("10.0.0.0", "10.0.0.6", "10.0.1.1", "fd00::1"):
        assert "networks.0.address" in admin.request("x", networks=at(address), expect=400)["errors"]
    admin.request("x", networks=at("10.0.0.1") * 2, expect=400)
    place("big", 99, networks=at("10.0.0.2"))
    admin.request("any", networks=["lan"])
    admin.request("named", networks=at("10.0.0.1"))
    assert "the address 10.0.0.1 is in use on network lan" in place("same", networks=at("10.0.0.1"))["reason"]
    assert addresses() == {"any": ["10.0.0.3"], "named": ["10.0.0.1"]}
    admin.patch("requests/same/", {"networks": at("10.0.0.4")})
    admin.patch("requests/any/", {"networks": ["lan"]})
    assert admin.patch("requests/any/", {"networks": []}, 409)["code"] == "request_placed"
    place("last", networks=["lan", "lan"])
    assert (addresses()["same"], addresses()["last"]) == (["10.0.0.4"], ["10.0.0.5", "10.0.0.2"])


def test_a_pick_is_dropped_if_its_address_went_meanwhile(admin, network, place, schedule, addresses):
    admin.host("h")
    network(cidr="10.0.0.1/32")
    admin.request("slow", networks=["lan"])
    stale = passes.decide_pass(10)
    place("quick", networks=["lan"], priority=0, candidate_hosts=["h"], wait=False)
    with ledger.write(SCHEDULER) as tx:
        commits.commit(tx, stale)
    schedule()
    assert list(addresses().values()) == [["10.0.0.1"]]


def test_a_batch_gets_all_of_its_addresses_or_none(admin, network, place, schedule, finish, addresses):
    admin.host("h", 8)
    network(cidr="10.0.0.0/30")
    place("there", networks=["lan"])
    items = [{"name": name, "resources": {"VCPU": 1}, "networks": ["lan"]} for name in "ab"]
    admin.post("requests/bulk/", {"requests": items, "atomic": True})
    schedule()
    assert admin.get("requests/a/")["reason"].endswith("network lan has too few free addresses, 2 wanted.")
    finish("there")
    assert sorted(addresses().values()) == [["10.0.0.1"], ["10.0.0.2"]]


def test_a_dry_run_explains_and_gives_nothing(admin, network):
    admin.host("h")
    network(cidr="10.0.0.1/32")
    body = {"resources": {"VCPU": 1}, "networks": ["lan"]}
    assert admin.post("explain/", body, 200)["fits"]
    assert "too few free addresses" in admin.post("explain/", body | {"networks": ["lan"] * 2}, 200)["reason"]
    admin.call("POST", "requests/?dry_run=true", body)
    admin.call("POST", "networks/?dry_run=true", {"name": "new", "kind": "overlay", "cidr": "10.0.0.0/8"})
    assert [(each["name"], each["used"]) for each in admin.all("networks/")] == [("lan", 0)]


def test_moves_and_drains_stay_on_the_network_and_keep_the_address(admin, network, place, schedule):
    for name, cpus in {"a": 4, "b": 2, "roomy": 64}.items():
        admin.host(name, cpus)
    admin.aggregate("rack", ["a", "b"], {})
    network(cidr="10.0.0.1/32", bridge="br0", aggregate="rack")
    web = place("web", networks=["lan"], candidate_hosts=["a"])
    admin.report("web", "RUNNING")
    assert "not on network lan" in moves.start(admin, "web", 409, host="roomy")["detail"]
    plan = admin.post("plans/", {"hosts": ["a"]})
    assert [step["destination"] for step in admin.all(f"plans/{plan['id']}/steps/")] == ["b"]
    for body, ending in (({}, "revert"), ({"resources": {"VCPU": 2}}, "confirm"), ({"evacuate": True}, "confirm")):
        move = moves.start(admin, "web", **body)
        schedule()
        moves.step(admin, move, ending)
        schedule()
        assert admin.get("requests/web/")["interfaces"] == web["interfaces"]
    assert admin.get("requests/web/")["host"] == "b"


def test_a_failed_deploy_gives_its_address_back_and_a_rebuild_keeps_it(admin, network, place, fleet, addresses):
    admin.host("manual", 1)
    network(cidr="10.0.0.1/32")
    place("web", networks=["lan"])
    fleet.add("a")
    admin.report("web", "ERROR")
    fleet.settle()
    given = admin.get("requests/web/")["interfaces"]
    admin.post("images/", {"name": "new"})
    admin.post("requests/web/rebuild/", {"image": "new"}, 202)
    fleet.settle()
    assert fleet.read({"id": "web"}, "status", "attempt", "host", "interfaces") == ("RUNNING", 3, "a", given)


def test_bandwidth_is_claimed_from_the_nic_and_counts_against_quota(admin, tenant, account, network, place):
    admin.host("plain", 64)
    host, nic, placement = admin.host("h"), new_id(), Placement.in_process(admin.token)
    placement.call("POST", "resource_providers", {"name": "nic", "uuid": nic, "parent_provider_uuid": host["id"]})
    inventory = {"resource_provider_generation": 0, "inventories": {BANDWIDTH: {"total": 1000}}}
    placement.call("PUT", f"resource_providers/{nic}/inventories", inventory)
    network()
    wanted = [{"network": "lan", "min_kbps": 300}] * 2
    web = place("web", by=tenant, networks=wanted)
    assert {"provider": "nic", "resource_class": BANDWIDTH, "amount": 600} in web["claims"]
    assert web["networks"] == wanted
    second = place("second", networks=wanted)
    assert (second["status"], second["interfaces"], "600" in second["reason"]) == ("WAITING", [], True)
    assert admin.patch("requests/second/", {"resources": second["resources"]})["resources"] == second["resources"]
    admin.patch("projects/shop/", {"quota": {BANDWIDTH: 700}})
    assert tenant.request("more", networks=wanted[:1], expect=409)["code"] == "quota_exceeded"


def test_a_port_is_claimed_on_its_host_and_at_both_ends_of_a_move(admin, tenant, place, finish):
    admin.host("a"), admin.host("b")
    first = place("first", by=tenant, **WEB)
    assert first["ports"] == ["8080:80/tcp"]
    admin.report("first", "RUNNING")
    move = moves.start(admin, "first")
    assert "port 8080/tcp is taken" in place("second", **WEB)["reason"]
    assert place("udp", **WEB | {"ports": ["8080:80/udp"]})["host"]
    moves.step(admin, move, "confirm")
    assert place("third", **WEB)["status"] == "WAITING"
    assert admin.get("requests/second/")["host"] == first["host"]
    moves.step(admin, moves.start(admin, "first", resources={"VCPU": 2}), "confirm")
    finish("first")
    assert admin.get("requests/third/")["host"] not in (None, first["host"])


def test_ports_are_checked(admin, tenant):
    for ports, status in {
        ("22",): 403,
        ("49152:80",): 403,
        ("4789/udp",): 400,
        ("0",): 400,
        ("2000", "2000:1"): 400,
    }.items():
        tenant.request("x", expect=status, **WEB | {"ports": ports})
    tenant.request("x", ports=["8080"], expect=400)
    assert admin.request("x", **WEB | {"ports": [80]})["ports"] == ["80:80/tcp"]


@pytest.mark.parametrize("wanted", [{"networks": ["lan"]}, {"networks": at("10.0.0.1")}, WEB])
def test_a_higher_priority_preempts_for_an_address_or_a_port(clock, admin, network, place, tick, wanted):
    admin.host("h", 8)
    network(cidr="10.0.0.1/32")
    place("bystander", preemptible=True, priority=-5)
    victim = place("victim", preemptible=True, requeue=True, **wanted)
    place("urgent", priority=5, **wanted)
    tick(9)
    admin.report(victim["id"], "DELETED")
    tick(9.1)
    statuses = {each["name"]: each["status"] for each in admin.all("requests/") if each["id"] != victim["id"]}
    assert statuses == {"bystander": "SCHEDULED_DEPLOY", "urgent": "SCHEDULED_DEPLOY", "victim": "WAITING"}


@pytest.mark.parametrize("cidr, reach", [("10.0.0.0/24", "far"), ("10.0.0.1/32", None)])
def test_preemption_looks_past_many_hosts_that_cannot_help(clock, admin, network, place, monkeypatch, cidr, reach):
    monkeypatch.setattr(preemption, "HOSTS_SEARCHED", 2)
    for name in ("a", "b", "c", "far"):
        admin.host(name, 1)
    admin.aggregate("far", ["far"], {})
    network(cidr=cidr, aggregate=reach)
    place("victim", preemptible=True, networks=["lan"], candidate_hosts=["far"])
    for name in "abc":
        place(name, preemptible=True, priority=-5)
    place("urgent", priority=5, networks=["lan"])
    assert [each["name"] for each in admin.all("requests/") if each["preempt_at"]] == ["victim"]


def test_capacity_counts_the_hosts_and_the_addresses_of_a_network(admin, network, place):
    admin.host("near", 4), admin.host("far", 64)
    admin.aggregate("rack", ["near"], {}), admin.aggregate("empty", [], {})
    admin.post("flavors/", {"name": "one", "resources": {"VCPU": 1}})
    network("wide", aggregate="rack"), network("tight", "10.0.0.0/30"), network("nowhere", aggregate="empty")
    answers = {name: admin.get(f"capacity/?flavor=one&network={name}") for name in ("wide", "tight", "nowhere")}
    assert {name: (each["fits"], each["hosts"], each["reason"]) for name, each in answers.items()} == {
        "wide": (4, 1, "1 host: too little VCPU, 1 wanted."),
        "tight": (2, 2, "Network tight runs out of addresses."),
        "nowhere": (0, 0, "2 hosts: not on network nowhere."),
    }


def test_packing_takes_requests_with_different_addresses_for_one_size(admin, network):
    network()
    for address in ("10.0.0.1", "10.0.0.2"):
        admin.request(address, networks=at(address))
    assert len({size_mix.typical(demands.demand(request)) for request in Request.objects.all()}) == 1


def test_a_group_is_kept_apart_among_the_hosts_of_its_network(admin, network, place):
    for name in "abc":
        admin.host(name)
    admin.aggregate("rack", ["a", "b"], {})
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    network(aggregate="rack")
    first, second, third = (place(name, group="apart", networks=["lan"]) for name in ("first", "second", "third"))
    assert ({first["host"], second["host"]}, third["interfaces"]) == ({"a", "b"}, [])
    assert "1 host: not on network lan" in third["reason"] and "apart" in third["reason"]


def test_no_room_is_held_for_a_request_that_lacks_an_address(admin, network, place, settings):
    settings.HOLD_AFTER_SECONDS = 0
    admin.host("h", 4)
    network(cidr="10.0.0.1/32")
    place("there", networks=["lan"])
    assert place("waits", 4, networks=["lan"])["queue"]["holding"] is False
    assert place("plain", 3)["host"] == "h"


def test_a_request_in_a_lease_has_the_leases_size_and_its_own_networks(clock, admin, network, place, book, go_to):
    admin.host("h")
    network()
    book("slot", 9, 10, 2)
    admin.post("requests/", {"name": "web", "lease": "slot", "networks": ["lan"]})
    go_to(9.5)
    assert (admin.get("requests/web/")["resources"], admin.get("requests/web/")["address"]) == ({"VCPU": 2}, "10.0.0.1")


def test_an_agent_gets_only_what_its_host_can_connect(admin, network, place):
    def enrol(name, features, **facts):
        abilities = {"vm": {"driver": "libvirt", "actions": [], "features": features}}
        report = {"inventory": {"VCPU": {"total": 4}}, "abilities": abilities, "facts": facts}
        admin.post("agent/enrol/", {"name": name, "credential": "moorage_host_" + name[0] * 43, "report": report}, 200)

    network(bridge="br0", mtu=9000)
    enrol("old", [])
    enrol("bare", ["bridge_networks"])
    enrol("narrow", ["bridge_networks"], **{"bridge_mtu:br0": "1500"})
    assert place("web", networks=["lan"])["reason"] == (
        "No host fits. 1 host: unable to carry the MTU of network lan, 9,000. 1 host: no bridge for network lan. "
        "1 host: unable to connect it to a bridge network."
    )
    enrol("wide", ["bridge_networks"], **{"bridge_mtu:br0": "9000"})
    assert place("next", networks=["lan"])["host"] == "wide"


def test_the_hosts_of_an_overlay_hear_of_each_other_and_of_no_other_host(admin, network, fleet):
    a, b, c = (fleet.add(name, facts={"overlay_address": f"192.0.2.{n}"}) for n, name in enumerate("abc", 1))
    vni = network()["vni"]

    def peers(agent):
        work = agent.client.sync(agent.guests.holdings())
        return {vni: sorted(map(str, some)) for vni, some in work.overlay_peers.items()}

    def wakings():
        return len([event for event in a.api.all("events/") if event["type"] == "sync"])

    fleet.run("one", on="a", networks=["lan"])
    before = wakings()
    fleet.run("two", on="b", networks=["lan"])
    fleet.run("three", on="b", networks=["lan"])
    assert (peers(a), peers(b), peers(c), wakings() - before) == ({vni: ["192.0.2.2"]}, {vni: ["192.0.2.1"]}, {}, 1)
    moves.start(admin, "two", host="c")
    assert (peers(a), wakings() - before) == ({vni: ["192.0.2.2", "192.0.2.3"]}, 2)
    admin.patch("hosts/b/", {"facts": {"overlay_address": "192.0.2.9"}})
    assert (peers(a)[vni], wakings() - before) == (["192.0.2.3", "192.0.2.9"], 3)


@pytest.mark.both_databases
def test_after_a_restore_no_address_of_a_forgotten_guest_is_given(admin, network, fleet, backup, place, addresses):
    fleet.add("a")
    network(cidr="10.0.0.0/29")
    fleet.run("old", networks=["lan"])
    backup.take()
    lost = fleet.run("lost", networks=["lan"], **WEB)
    backup.restore()
    assert "until every host has reported" in place("new", networks=["lan"])["reason"]
    fleet.settle()
    fleet.settle()
    assert addresses() == {"old": ["10.0.0.1"], "new": ["10.0.0.3"]}
    assert "port 8080/tcp is taken" in place("rival", **WEB)["reason"]
    assert admin.get("networks/lan/")["used"] == 3
    adopted = reviews.adopt(admin, "a", lost)
    fleet.settle()
    assert (adopted["interfaces"], adopted["ports"]) == (lost["interfaces"], lost["ports"])


def test_the_audit_finds_an_address_or_a_port_that_is_astray(admin, network, place):
    admin.host("h")
    network()
    web, other = place("web", networks=["lan"], **WEB), place("other")
    Interface.objects.update(holder_id=other["id"])
    Consumer.objects.update(plugs=["8080/tcp"])
    assert invariants.breaches() == [
        "Request web does not hold the addresses that it asked for.",
        f"The address {web['address']} on network lan is held, and no guest has it.",
        "Request web does not hold its networks and ports on each of its hosts.",
        "Port 8080/tcp of h is claimed 2 times.",
    ]
