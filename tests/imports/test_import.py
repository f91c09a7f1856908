import json
from unittest.mock import ANY
from uuid import uuid4

import pytest

from scheduler.actions.accounting import ledger
from scheduler.actions.fleet import aggregates
from scheduler.actors import COMMAND_LINE
from scheduler.files import FORMATS, KINDS
from scheduler.queries.accounting import snapshots
from tests.parts import shared_data

pytestmark = pytest.mark.both_databases


def send(api, kind, content, expect=200, query="", headers=None):
    body = content.encode() if isinstance(content, str) else content
    return api.post(f"import/{kind}/{query}", body, expect, {"Content-Type": "text/csv", **(headers or {})})


def counts(result):
    return result["created"], result["updated"], result["unchanged"]


def export(api, kind, format="csv"):
    response = api.call("GET", f"export/{kind}/?format={format}")
    assert response.status_code == 200, response.content
    return response.content


def test_rows_create_or_update_by_name_and_leave_what_the_file_does_not_mention(admin):
    admin.host("a", inventory={"VCPU": {"total": 4, "reserved": 1, "allocation_ratio": 2}, "PGPU": 2}, facts={"x": 1})
    admin.host("b", 8)
    result = send(admin, "hosts", "name;vcpus;resources:PGPU\na;16;\nb;8;0\nc;2;1\n")
    assert counts(result) == (1, 1, 1)
    assert result["changes"][0]["differences"] == [
        {"column": "vcpus", "before": 4, "after": 16},
        {"column": "resources:PGPU", "before": 2, "after": None},
    ]
    host = admin.get("hosts/a/")
    assert (host["capacity"], host["facts"]) == ({"MEMORY_MB": 16384, "VCPU": 30}, {"x": "1"})
    assert admin.get("hosts/c/")["capacity"] == {"PGPU": 1, "VCPU": 2}


def test_a_dry_run_tells_the_same_and_changes_nothing(admin):
    text, before = "name,vcpus,aggregates\na,4,rack-1\n", snapshots.head().revision
    preview = send(admin, "hosts", text, query="?dry_run=true")
    assert (snapshots.head().revision, admin.all("hosts/"), admin.all("aggregates/")) == (before, [], [])
    assert preview.pop("impact")["capacity"] == {"VCPU": 4}
    assert preview | {"time": ANY} == send(admin, "hosts", text)
    assert "rack-1" in preview["notes"][0]


REFUSED = {
    "hosts": (
        "Name,vCPUs,Traits,Kind,reserved:VCPU,resources:GPU\nok,4,,,,\na,4,AVX,,,\nb,4,,toaster,,\nc,4,,,5,\nd,4,,,,1\n",
        ["row 3, column Traits", "row 4, column Kind", "row 5, column vCPUs", "row 6, column resources:GPU"],
    ),
    "aggregates": (
        "name,zone,hosts,metadata:cpu_allocation_ratio\nok,,,2\na,,,high\nb,x:y,,\nc,,nobody,\n",
        ["row 3, column metadata:cpu_allocation_ratio", "row 4, column zone", "row 5, column hosts"],
    ),
    "pci-aliases": (
        "name,vendor_id,product_id,resource_class\nok,10de,20b5,\na,nvidia,20b5,\nb,,,VCPU\n",
        ["row 3, column vendor_id", "row 4, column resource_class"],
    ),
    "flavors": (
        "name,vcpus,extra_specs:cores\nok,1,\na,1,>= many\nb,0,\n",
        ["row 3, column extra_specs:cores", "row 4"],
    ),
    "networks": (
        "name,kind,cidr,gateway\nok,overlay,10.0.0.0/24,\na,overlay,10.0.0.1/24,\nb,overlay,fd00::/64,10.0.0.1\n",
        ["row 3, column cidr", "row 4, column gateway"],
    ),
    "pools": (
        "name,capacity_gb,aggregate,path\na,10,absent,/mnt/a\nb,10,absent,mnt\n",
        ["row 2, column aggregate", "row 3, column path"],
    ),
    "projects": (
        "name,share,quota:cores\nok,1,\na,0,\nb,0,5\n",
        ["row 3, column share", "row 4, column share"],
    ),
    "images": ("name,url,sha256\nok,,\na,ftp://a,\nb,,12\n", ["row 3, column url", "row 4, column sha256"]),
    "groups": (
        "name,project,policy\na,admin,near\nb,admin,apart\n",
        ["row 2, column policy", "row 3, column policy"],
    ),
    "volumes": ("name,size_gb,pool\na,1,absent\nb,0,absent\n", ["row 2, column pool", "row 3, column size_gb"]),
    "requests": (
        "name,vcpus,flavor,zone\nok,1,,\na,,huge,\nb,1,,mars\n",
        ["row 3, column flavor", "row 4, column zone"],
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_bad_rows_are_all_named_and_no_row_is_stored(admin, kind):
    text, places = REFUSED[kind]
    before = admin.all(f"{kind}/"), snapshots.head().revision
    assert list(send(admin, kind, text, 400)["errors"]) == places
    assert (admin.all(f"{kind}/"), snapshots.head().revision) == before


def test_a_refusal_by_the_current_state_is_a_409_that_names_the_row(admin, place):
    admin.host("a")
    admin.aggregate("east", ["a"], {"availability_zone": "east"})
    admin.aggregate("west", [], {"availability_zone": "west"})
    place("vm")
    clash = send(admin, "hosts", 'name,aggregates\nb,west\na,"east,west"\n', 409)
    assert (clash["code"], list(clash["errors"])) == ("zone_conflict", ["row 3"])
    assert list(send(admin, "aggregates", "name,hosts\nwest,a\n", 409)["errors"]) == ["row 2"]
    assert list(send(admin, "hosts", "name,vcpus\na,0\n", 409)["errors"]) == ["row 2, column vcpus"]
    assert send(admin, "requests", "name,vcpus\nvm,2\n", 409)["code"] == "request_placed"


def test_a_tenant_s_requests_pass_the_same_admission_and_quota(admin, tenant):
    admin.post("flavors/", {"name": "small", "resources": {"VCPU": 1}})
    admin.patch("projects/shop/", {"quota": {"requests": 2}})
    assert "sets the amount" in send(tenant, "requests", "name,flavor,vcpus\na,small,8\n", 400)["detail"]
    assert "no project" in send(tenant, "requests", "name,project,flavor\na,admin,small\n", 400)["detail"]
    over = send(tenant, "requests", "name,flavor\na,small\nb,small\nc,small\n", 409)
    assert (over["code"], tenant.all("requests/")) == ("quota_exceeded", [])
    assert counts(send(tenant, "requests", "name,flavor,vcpus\na,small,\n")) == (1, 0, 0)
    assert tenant.get("requests/a/")["resources"] == {"VCPU": 1}


def test_a_tenant_s_file_has_a_lower_limit(tenant):
    text = "name,vcpus\n" + "".join(f"r{number},1\n" for number in range(10_001))
    assert "10,000 rows" in send(tenant, "requests", text, 413)["detail"]


def test_an_empty_cell_removes_a_metadata_key_and_a_missing_column_keeps_it(admin):
    admin.aggregate("g", [], {"ssd": "true", "rack": "r1", "availability_zone": "east"})
    send(admin, "aggregates", "name,metadata:ssd\ng,\n")
    assert admin.get("aggregates/g/")["metadata"] == {"availability_zone": "east", "rack": "r1"}


def test_an_aggregate_named_in_another_case_is_taken_for_a_slip(admin):
    admin.aggregate("gpu", [], {})
    assert "Did you mean 'gpu'" in send(admin, "hosts", "name,aggregates\na,GPU\n", 400)["detail"]


def test_a_repeat_with_the_same_idempotency_key_gives_the_first_reply(admin):
    key = {"Idempotency-Key": "k"}
    assert [counts(send(admin, "hosts", "name,vcpus\na,1\n", headers=key)) for _ in "12"] == [(1, 0, 0)] * 2


def test_a_wrong_kind_format_or_body_is_refused(admin):
    assert "hosts, aggregates" in send(admin, "racks", "name\na\n", 404)["detail"]
    assert "--data-binary" in send(admin, "hosts", "x", 400, headers={"Content-Type": "multipart/form-data"})["detail"]
    assert "empty" in send(admin, "hosts", "", 400)["detail"]
    admin.get("export/racks/", 404)
    admin.get("export/hosts/?format=pdf", 400)


@pytest.fixture
def awkward_fleet(admin, tenant, schedule):
    inventory = {"VCPU": {"total": 8, "reserved": 1, "allocation_ratio": 1.125, "max_unit": 4}, "CUSTOM_FPGA": 2}
    admin.host("=a", inventory=inventory, traits=["CUSTOM_X", "HW_CPU_X86_AVX2"], facts={"version": "1.10"})
    admin.host("007", enabled=False, disabled_reason="fan; -loud", kind="baremetal")
    admin.aggregate("r1, top", ["=a", "007"], {"availability_zone": "east", "SSD": "true", "disk": "ssd, nvme"})
    admin.aggregate("zürich", [], {"io_ops_weight_multiplier": "-1", "country": "no"})
    admin.post("pci-aliases/", {"name": "=vf", "vendor_id": "8086", "product_id": "0953", "traits": ["CUSTOM_X"]})
    admin.post("flavors/", {"name": "m", "resources": {"VCPU": 2}, "extra_specs": {"capabilities:version": "== 1.1"}})
    admin.post("flavors/", {"name": "own", "resources": {"VCPU": 1}, "public": False, "projects": ["shop"]})
    admin.post("images/", {"name": "12", "url": "https://a.invalid/a,b", "properties": {"hw_firmware_type": "uefi"}})
    admin.patch("projects/shop/", {"quota": {"VCPU": 999, "requests": 99}, "share": 3})
    tenant.post("groups/", {"name": "@apart", "policy": "anti-affinity", "max_per_scope": 2})
    lan = {"name": "lan, 1", "kind": "bridge", "cidr": "10.0.0.0/24", "bridge": "br0", "aggregate": "r1, top"}
    admin.post("networks/", lan | {"gateway": "10.0.0.1", "dns": ["10.0.0.2", "::1"], "excluded": ["10.0.0.8/30"]})
    tenant.post("networks/", {"name": "own", "kind": "overlay", "cidr": "fd00::/64"})
    tenant.request("wired", networks=["own", {"network": "lan, 1", "address": "10.0.0.5", "min_kbps": 9}, "own"])
    admin.request("plugged", kind="container", networks=["lan, 1"], ports=["80", "53:53/udp"])
    admin.post("pools/", {"name": "nfs, 1", "capacity_gb": 2001, "aggregate": "r1, top", "path": "/mnt/a b"})
    for name in ("007", "data, old"):
        tenant.post("volumes/", {"name": name, "size_gb": 1000})
    tenant.request("stored", resources={"VCPU": 99, "DISK_GB": 1}, root_pool="nfs, 1", volumes=["data, old", "007"])
    admin.request("one", flavor="m", zone="east", expires_at="2099-01-01T00:00:00+04:00")
    tenant.request("one", 99, kind="container", extra_specs={"disk": "<or> ssd <or> hdd"})
    schedule()


@pytest.mark.parametrize("format", FORMATS)
def test_export_then_import_changes_nothing(admin, awkward_fleet, format):
    admin.host("e\u0301", facts={"empty": "", "decomposed": "e\u0301"})
    before = snapshots.head().revision
    for kind in KINDS:
        result = send(admin, kind, export(admin, kind, format))
        assert (result["unchanged"], result["changes"], result["notes"]) == (len(admin.all(f"{kind}/")), [], [])
    assert snapshots.head().revision == before


def test_a_list_from_rest_imports_and_changes_nothing(admin, awkward_fleet):
    for kind in KINDS:
        assert send(admin, kind, json.dumps(admin.get(f"{kind}/")))["changes"] == []


def test_exports_rebuild_an_emptied_installation(admin, awkward_fleet, schedule):
    files = {kind: export(admin, kind) for kind in KINDS}
    for kind in reversed(KINDS):
        for row in admin.all(f"{kind}/"):
            assert admin.call("DELETE", f"{kind}/{row['id']}/?force=true").status_code in (202, 204)
    for kind in KINDS:
        send(admin, kind, files[kind])
    schedule()
    assert {kind: export(admin, kind) for kind in KINDS} == files


def test_what_the_openstack_client_prints_is_imported(admin):
    folder = shared_data("openstack-cli")
    assert "2.87" in send(admin, "hosts", (folder / "hypervisor-list-long.json").read_bytes())["notes"][0]
    send(admin, "hosts", (folder / "v2.87-hypervisor-list-long.json").read_bytes())
    assert admin.get("hosts/host2/")["capacity"] == {"MEMORY_MB": 8192, "VCPU": 2}
    send(admin, "flavors", (folder / "flavor-list-long.json").read_bytes())
    flavor = admin.get("flavors/m1.small.description/")
    assert flavor["resources"] == {"VCPU": 1, "MEMORY_MB": 2048, "DISK_GB": 20}
    assert flavor["extra_specs"] == {"hw:cpu_policy": "shared", "hw:numa_nodes": "1"}
    send(admin, "hosts", "name\nh1\nh2\n")
    assert counts(send(admin, "aggregates", (folder / "aggregate-list-long.json").read_bytes())) == (1, 0, 0)
    assert counts(send(admin, "aggregates", (folder / "aggregate-show-1.json").read_bytes())) == (0, 0, 1)
    fast = admin.get("aggregates/11111111-2222-4333-8444-555555555555/")
    assert (fast["name"], fast["zone"], fast["hosts"], fast["metadata"]["ssd"]) == ("fast", "az1", ["h1", "h2"], "true")


def test_an_aggregate_known_only_by_its_uuid_gets_its_name(admin):
    with ledger.write(COMMAND_LINE) as tx:
        uuid = aggregates.ensure(tx, uuid4()).id
    assert counts(send(admin, "aggregates", f"UUID,Name\n{uuid},fast\n")) == (0, 1, 0)
    assert admin.get(f"aggregates/{uuid}/")["name"] == "fast"
