import json
from uuid import NAMESPACE_DNS, uuid5

import pytest

from tests.leases.clock import at

pytestmark = [pytest.mark.both_databases, pytest.mark.usefixtures("clock")]
GOLD = "CUSTOM_BAREMETAL_GOLD"
# python-ironicclient 5.7 prints headings, and 6.3 field names. Both print "" for a field that the server lacks.
HEADINGS = {"uuid": "UUID", "instance_uuid": "Instance UUID", "provision_state": "Provisioning State"}


def node(name, state="available", **fields):
    return {
        "uuid": str(uuid5(NAMESPACE_DNS, name or "")),
        "name": name,
        "provision_state": state,
        "provision_updated_at": at(7),
        "resource_class": "baremetal.gold",
        "traits": [],
        "properties": {},
        "maintenance": False,
        "maintenance_reason": None,
        "instance_uuid": None,
        "retired": "",
        "driver_info": {"ipmi_password": "******"},
        **fields,
    }


def sync(admin, *nodes, query="", expect=200):
    return admin.post(f"import/ironic/{query}", list(nodes), expect)


def states(admin):
    return {each["name"]: each["state"] for each in admin.all("machines/")}


@pytest.mark.parametrize("headings", [False, True])
def test_nodes_become_machines_and_a_second_run_changes_nothing(admin, placement, schedule, headings):
    properties = {"cpus": 32, "cpu_arch": "x86_64", "capabilities": "boot_mode:uefi", "root_device": {"size": 1}}
    nodes = [
        node("ready", traits=["CUSTOM_RAID"], properties=properties),
        node("deployed", "active"),
        node("claimed", instance_uuid="1b6f9e0c-57d6-4d5e-8f35-6f3f0d1c2a10"),
        node("wiping", "clean wait"),
        node("broken", "clean failed", last_error="Timeout\non disk 2"),
        node("new", "manageable"),
        node("old", retired=True),
        node("repair", maintenance=True, maintenance_reason="Fan"),
        node("dark", power_state="error"),
        node("classless", resource_class=None),
    ]
    if headings:
        nodes = [{HEADINGS.get(k) or k.replace("_", " ").title(): v for k, v in each.items()} for each in nodes]
    assert sync(admin, *nodes, query="?dry_run=true")["created"] == 9
    assert states(admin) == {}
    first = sync(admin, *nodes)
    assert (first["created"], first["notes"]) == (9, ["classless has no resource class, so it was skipped."])
    assert states(admin) == {
        "ready": "available",
        "wiping": "cleaning",
        "broken": "clean_failed",
        "repair": "maintenance",
        **dict.fromkeys(["deployed", "claimed", "new", "old", "dark"], "withheld"),
    }
    assert placement.candidates(f"resources={GOLD}:1") == [{node("ready")["uuid"]: {GOLD: 1}}]
    ready = admin.get("hosts/ready/")
    assert (ready["traits"], ready["facts"]) == (
        ["CUSTOM_RAID"],
        {"cpus": "32", "cpu_arch": "x86_64", "boot_mode": "uefi"},
    )
    events = admin.get("events/?limit=1000")
    assert "cleaning" not in {event["type"] for event in events["results"]}
    assert sync(admin, *nodes)["unchanged"] == 9
    assert admin.get("events/?limit=1000")["revision"] == events["revision"]
    assert admin.post("machines/broken/report/?dry_run=true", {"status": "succeeded", "wipe": 1}, 200)["reason"] == ""
    assert admin.post("machines/deployed/adopt/", {})["status"] == "RUNNING"
    assert sync(admin, *nodes)["unchanged"] == 9
    schedule()


def test_changes_follow_the_uuid_and_leave_what_is_ours(admin, place):
    admin.post("hosts/", {"name": "by-hand", "kind": "baremetal", "inventory": {GOLD: 1}})
    sync(admin, node("a"), node("by-hand"), node("wiping", "cleaning"))
    admin.aggregate("rack", ["a"], {"rack": "r1"})
    place("owner", kind="baremetal", resources={GOLD: 1}, candidate_hosts=["a"])
    admin.patch("hosts/by-hand/", {"enabled": False})
    renamed = [node("a", resource_class="silver") | {"name": "b"}, node("by-hand") | {"name": "c"}, node("wiping")]
    result = sync(admin, *renamed)
    assert (result["created"], result["updated"]) == (0, 3)
    assert "keeps its resource class" in result["notes"][0]
    assert states(admin) == {"b": "in_use", "c": "maintenance", "wiping": "available"}
    assert admin.get("hosts/b/")["aggregates"] == ["rack"]
    assert len(sync(admin)["notes"]) == 3
    assert sync(admin, query="?prune=true")["removed"] == 2
    assert states(admin) == {"b": "in_use"}


def many(count):
    return [node(f"n{number}") for number in range(count)]


@pytest.mark.parametrize(("listed", "sign"), [(100, "exactly 100 nodes"), (30, "lacks most"), (0, "lacks most")])
def test_a_listing_that_looks_cut_short_prunes_only_when_said_to_be_whole(admin, listed, sign):
    sync(admin, *many(103))
    refusal = sync(admin, *many(listed), query="?prune=true", expect=409)
    assert refusal["code"] == "listing_cut_short"
    assert all(part in refusal["detail"] for part in (sign, "--limit 0", "--complete"))
    assert len(states(admin)) == 103
    assert sync(admin, *many(listed), query="?prune=true&complete=true")["removed"] == 103 - listed


def test_a_listing_that_may_be_cut_short_is_imported_with_a_note(admin):
    assert "exactly 100 nodes" in sync(admin, *many(100), query="?prune=true")["notes"][0]
    assert sync(admin, *many(97), query="?prune=true")["removed"] == 3


def test_one_page_of_a_longer_listing_never_prunes(admin):
    sync(admin, *many(3))
    page = {"nodes": many(2), "next": "https://ironic.example/v1/nodes/detail?marker=1"}
    assert "next page" in admin.post("import/ironic/?prune=true&complete=true", page, 409)["detail"]


def test_a_node_that_ironic_keeps_for_a_project_is_named(admin):
    assert "keeps a for project lab" in sync(admin, node("a", lessee="lab"))["notes"][0]


def test_an_old_file_does_not_end_a_wipe(admin, place):
    sync(admin, node("m"))
    place("owner", kind="baremetal", resources={GOLD: 1})
    admin.delete("requests/owner/?force=true", 202)
    assert "stays cleaning" in sync(admin, node("m"))["notes"][0]
    for state, hour, expected in [
        ("active", 8.1, "cleaning"),
        ("clean failed", 8.2, "clean_failed"),
        ("available", 7, "clean_failed"),
        ("manageable", 8.3, "clean_failed"),
        ("available", 8.4, "available"),
    ]:
        sync(admin, node("m", state, provision_updated_at=at(hour)))
        assert states(admin) == {"m": expected}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"+------+\n| UUID |", 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        ({"name": "a"}, 400, "not a list of nodes"),
        ([{"UUID": node("a")["uuid"], "Provisioning State": "available"}], 400, "--long was left out"),
        ([node("a"), node("b", uuid="nonsense")], 400, "nodes.1: uuid"),
        ([node("a"), node("a")], 400, "listed twice"),
        ([node("a"), node("b", traits=["NO_SUCH"])], 400, "node b"),
        ([node("a"), node("hypervisor")], 409, "'hypervisor' is taken"),
    ],
    ids=range(8),
)
def test_a_bad_file_names_the_cause_and_stores_nothing(admin, body, status, cause):
    admin.host("hypervisor")
    assert cause in admin.post("import/ironic/", body, status)["detail"]
    assert states(admin) == {}


def test_the_command_reads_a_file_as_powershell_saves_it(embedded, tmp_path):
    path = tmp_path / "nodes.json"
    path.write_text(json.dumps([node("a"), node(None)]), "utf-16")
    assert [
        embedded.run("import", "ironic", path, "--prune", "--complete").stdout.splitlines()[-1] for _ in range(2)
    ] == [
        "Nodes: 2 created.",
        "Nodes: 2 unchanged.",
    ]
