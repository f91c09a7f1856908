"""What another tool's file says of a row is honoured, or named in the result."""

import json

import pytest

from tests.imports.test_import import counts, send
from tests.imports.test_reading import workbook

pytestmark = pytest.mark.both_databases


def hypervisor(name, state="up", **more):
    return {"Hypervisor Hostname": name, "State": state, "vCPUs": 8, "Memory MB": 8192, **more}


def load(admin, kind, *rows, expect=200):
    return send(admin, kind, json.dumps(rows), expect)


def noted(result, *parts):
    return any(all(part in note for part in parts) for note in result["notes"])


def standing(admin, name):
    host = admin.get(f"hosts/{name}/")
    return host["enabled"], host["disabled_reason"]


def test_an_aggregate_s_short_names_match_the_only_host_that_they_can_mean(admin):
    load(admin, "hosts", hypervisor("cn1.example.org"), hypervisor("cn10.example.org"), hypervisor("cn2"))
    row = {"Name": "fast", "Hosts": ["cn1", "CN2.example.org"]}
    assert noted(load(admin, "aggregates", row), "cn1 to cn1.example.org", "CN2.example.org to cn2")
    assert admin.get("aggregates/fast/")["hosts"] == ["cn1.example.org", "cn2"]
    assert counts(load(admin, "aggregates", row)) == (0, 0, 1)


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        (["cn1"], "could be cn1.east.org or cn1.west.org"),
        (["cn1.north.org"], "There is no host"),
        (["cn2.east.org", "cn2.west.org"], "cannot both be cn2"),
    ],
)
def test_a_name_that_could_mean_another_host_is_refused(admin, listed, cause):
    load(admin, "hosts", hypervisor("cn1.east.org"), hypervisor("cn1.west.org"), hypervisor("cn2"))
    assert cause in load(admin, "aggregates", {"Name": "fast", "Hosts": listed}, expect=400)["detail"]


def test_a_new_host_with_much_the_same_name_as_another_is_named(admin):
    admin.host("cn1.example.org")
    assert noted(load(admin, "hosts", hypervisor("cn1")), "cn1 (see cn1.example.org)")


def test_a_hypervisor_that_is_down_takes_no_work_until_a_file_shows_it_up(admin, place):
    down = hypervisor("a", "down", **{"vCPUs Used": 6, "Memory MB Used": 2048})
    result = load(admin, "hosts", down)
    assert noted(result, "disabled", "State: down", ": a.") and noted(result, "counts as free", "a (6 ", "2 GB")
    assert standing(admin, "a") == (False, "Imported with State: down")
    assert place("vm")["status"] == "WAITING"
    assert counts(load(admin, "hosts", down)) == (0, 0, 1)
    assert noted(load(admin, "hosts", hypervisor("a")), "enabled again")
    assert standing(admin, "a") == (True, "")


def test_a_state_of_up_undoes_only_what_a_state_of_down_did(admin):
    admin.host("a", enabled=False, disabled_reason="Fan")
    load(admin, "hosts", hypervisor("a", "down"), hypervisor("b", status="disabled"))
    load(admin, "hosts", hypervisor("a"), hypervisor("b"))
    assert [standing(admin, name) for name in "ab"] == [(False, "Fan"), (False, "Imported with status: disabled")]


@pytest.mark.parametrize(
    ("column", "working", "not_working"),
    [
        ("Status", "enabled", "disabled"),
        ("status", {"value": "active"}, {"value": "decommissioning"}),
        ("ConnectionState", "Connected", "NotResponding"),
        ("PowerState", "PoweredOn", "PoweredOff"),
        ("in Maintenance Mode", False, True),
        ("Forced Down", "no", "yes"),
    ],
)
def test_other_tools_words_for_a_host_out_of_service_disable_it(admin, column, working, not_working):
    load(admin, "hosts", {"name": "a", column: working}, {"name": "b", column: not_working, "enabled": True})
    assert [standing(admin, name)[0] for name in "ab"] == [True, False]


def test_a_state_that_is_not_known_is_named(admin):
    assert noted(load(admin, "hosts", hypervisor("a", "Texas")), "State", "a (Texas)")


def test_use_that_is_claimed_here_needs_no_note(admin, place):
    load(admin, "hosts", hypervisor("a"))
    place("vm", 2)
    assert load(admin, "hosts", hypervisor("a", **{"vCPUs Used": 2}))["notes"] == []


def test_a_vmware_host_sheet_gives_its_cores_and_names_the_choice(admin):
    header = ["Host", "# CPU", "Cores per CPU", "# Cores", "# vCPUs", "# Memory", "CPU usage %"]
    result = send(admin, "hosts", workbook(vHost=[header, ["esx1", 2, 16, 32, 90, 262144, 40]]))
    assert admin.get("hosts/esx1/")["capacity"] == {"VCPU": 32, "MEMORY_MB": 262144}
    assert noted(result, "# Cores was read as vcpus") and noted(result, "left out", "# CPU", "# vCPUs")
    send(admin, "hosts", "Host,# CPU,# Cores,Memory MB\nesx2,2,32,1024\n")
    assert admin.get("hosts/esx2/")["capacity"] == {"VCPU": 32, "MEMORY_MB": 1024}


@pytest.mark.parametrize(
    ("text", "capacity", "note"),
    [
        ("name,Cores,GPUs\na,32,4", {"VCPU": 32, "PGPU": 4}, "GPUs was read as resources:PGPU"),
        ("name,NumCpu,MemoryTotalGB\na,32,1", {"VCPU": 32, "MEMORY_MB": 1024}, "NumCpu was read as vcpus"),
        ("name,CPU cores,Total storage (TB)\na,8,1", {"VCPU": 8, "DISK_GB": 1024}, "was read as disk_gb"),
        ("name,vcpus,Cores,GPU\na,64,32,A100", {"VCPU": 64}, "left out: Cores, GPU"),
    ],
)
def test_capacity_under_another_name_is_read_with_a_note(admin, text, capacity, note):
    assert noted(send(admin, "hosts", text), note)
    assert admin.get("hosts/a/")["capacity"] == capacity


@pytest.mark.parametrize("columns", ["CPUs,Cores", "Cores,Threads", "CPUs,Cores per socket", "Sockets,# CPU"])
def test_a_count_that_may_be_of_sockets_is_refused(admin, columns):
    assert "sockets, cores or threads" in send(admin, "hosts", f"name,{columns}\na,2,32\n", 400)["detail"]


def test_a_host_s_zone_is_given_to_it_through_an_aggregate(admin):
    admin.aggregate("rack", [], {"availability_zone": "west"})
    text = "name,vcpus,Zone,aggregates\na,1,east,gpu\nb,1,east,\nc,1,west,rack\n"
    assert noted(send(admin, "hosts", text), "joined the aggregate", ": east.")
    assert {host["name"]: host["zone"] for host in admin.all("hosts/")} == {"a": "east", "b": "east", "c": "west"}
    again = send(admin, "hosts", text)
    assert (counts(again), again["notes"]) == ((0, 0, 3), [])
    assert "rack puts the host in zone west" in send(admin, "hosts", "name,zone\nc,east\n", 409)["detail"]
    assert "gpu is not in zone gpu" in send(admin, "hosts", "name,zone\nd,gpu\n", 409)["detail"]


@pytest.mark.parametrize(
    ("column", "value", "why"),
    [
        ("disabled_reason", "Fan", "the host is enabled"),
        ("reserved:PGPU", 1, "none of that class"),
        ("allocation_ratio:DISK_GB", 2, "none of that class"),
    ],
)
def test_a_value_that_cannot_be_stored_is_named_and_is_no_update(admin, column, value, why):
    for expected in [(1, 0, 0), (0, 0, 1)]:
        result = send(admin, "hosts", f"name,vcpus,{column}\na,4,{value}\n")
        assert counts(result) == expected and noted(result, column, why)


def test_an_aggregate_given_by_its_id_is_no_update(admin):
    admin.host("a")
    admin.aggregate("rack", ["a"], {})
    result = send(admin, "hosts", f"name,aggregates\na,{admin.get('aggregates/rack/')['id']}\n")
    assert (counts(result), result["notes"]) == ((0, 0, 1), [])


def test_capacity_that_a_file_lacks_is_named(admin):
    admin.host("old")
    result = load(admin, "hosts", hypervisor("old", vCPUs=None), hypervisor("new", vCPUs=None))
    assert noted(result, "lost their vcpus", ": old.") and noted(result, "have no vcpus", ": new.")


def test_a_request_s_status_and_host_are_named_and_a_deleted_one_is_not_started(admin):
    admin.host("a")
    result = send(admin, "requests", "name,vcpus,status,host\nvm,1,STOPPED,a\ngone,1,DELETED,\n")
    assert noted(result, "status was left out", ": vm.") and noted(result, "host was left out", ": vm.")
    assert noted(result, "deleted", ": gone.")
    assert [request["name"] for request in admin.all("requests/")] == ["vm"]


def test_a_container_with_no_image_is_named(admin):
    assert noted(send(admin, "requests", "name,vcpus,kind,image\nbox,1,container,\n"), "no image", ": box.")


@pytest.mark.parametrize(
    ("kind", "marks"), [("flavors", {"OS-FLV-DISABLED:disabled": True, "vcpus": 1}), ("aggregates", {"deleted": True})]
)
def test_a_row_that_its_source_has_withdrawn_is_left_out(admin, kind, marks):
    assert noted(load(admin, kind, {"name": "old", **marks}), "left out", ": old.")
    assert admin.all(f"{kind}/") == []


def test_a_word_for_no_value_is_no_zone_and_is_named_where_it_stays_text(admin):
    result = send(admin, "aggregates", "| Name | Availability Zone | metadata:rack |\n| fast | None | N/A |\n")
    assert noted(result, "Availability Zone, None was read as no value") and noted(result, "N/A was stored as text")
    assert admin.get("aggregates/fast/")["metadata"] == {"rack": "N/A"}
    send(admin, "hosts", "name,aggregates\na,n/a\n")
    assert admin.get("hosts/a/")["aggregates"] == []
