import json
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.both_databases
FLEET = """
groups:
  - {name: apart, project: shop, policy: anti-affinity, scope: rack}
networks:
  - {name: back, project: shop, kind: overlay, cidr: 10.0.0.0/24}
flavors:
  - {name: gpu, resources: {VCPU: 2, PGPU: 1}, extra_specs: {disk: ssd}, projects: [shop]}
images:
  debian: {url: "https://images.invalid/d.qcow2", properties: {os_distro: debian}}
aggregates:
  - {name: fast, zone: east, hosts: [a], metadata: {disk: ssd, rack: r1}}
hosts:
  - {name: a, vcpus: 8, memory: 64 GB}
projects:
  - {name: shop, share: 2, quota: {requests: 10, PGPU: 0, MEMORY_MB: 8 GB}}
"""


@pytest.fixture
def apply(moorage, tmp_path):
    def run(text, options="", expect=0):
        (tmp_path / "fleet.yaml").write_text(text)
        return moorage(f"apply {tmp_path}/fleet.yaml {options}", expect)

    return run


def test_a_file_is_shown_stored_and_then_matches(apply, admin):
    assert "Hosts: create a: vcpus 8; memory_mb 65536" in apply(FLEET, "--dry-run").out and admin.all("hosts/") == []
    assert "Groups: 1 created" in apply(FLEET).out
    assert admin.get("projects/shop/")["quota"] == {"MEMORY_MB": 8192, "PGPU": 0, "requests": 10}
    assert (admin.get("hosts/a/")["zone"], admin.get("flavors/gpu/")["projects"]) == ("east", ["shop"])
    audited = admin.all("audit/")
    assert "Everything matches already" in apply(FLEET).out and admin.all("audit/") == audited


def test_a_mapping_loses_the_keys_that_the_file_dropped_and_what_it_never_named_stays(apply, admin):
    apply(FLEET), admin.host("by-hand"), admin.patch("hosts/a/", {"traits": ["HW_CPU_X86_AVX2"]})
    shown = apply(FLEET.replace("disk: ssd, rack: r1", "disk: ssd").replace("{disk: ssd}, proj", "{}, proj")).out
    assert "Aggregates: update fast: metadata:rack r1 -> none" in shown
    assert admin.get("aggregates/fast/")["metadata"] == {"availability_zone": "east", "disk": "ssd"}
    assert admin.get("flavors/gpu/")["extra_specs"] == {}
    assert len(admin.all("hosts/")) == 2 and admin.get("hosts/a/")["traits"] == ["HW_CPU_X86_AVX2"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (FLEET.replace("anti-affinity", "apart"), 'Groups "apart", column policy'),
        (FLEET.replace("vcpus: 8", "vcpus: lots"), 'Hosts "a", column vcpus: "lots" is not a number'),
        (FLEET.replace("vcpus: 8", "vcpus: 8, aggregates: []"), "Hosts and aggregates disagree"),
        (FLEET + "flavours: []", '"flavours" is not one of these kinds'),
        (FLEET + "---\nhosts: []", '"hosts" is given twice'),
        ("- name: a", "must be a mapping"),
        ("# nothing", "empty"),
    ],
    ids=range(7),
)
def test_one_fault_stores_nothing_and_is_named(apply, admin, text, said):
    assert said in apply(text, expect=1).err
    assert admin.all("hosts/") == [] and len(admin.all("projects/")) == 1


def test_what_was_not_shown_is_not_stored(apply, moorage, admin):
    moorage.between_calls = lambda: admin.post("import/hosts/", [{"name": "a", "vcpus": 99}], 200)
    assert "Something changed since the difference was shown" in apply(FLEET, expect=1).err
    assert admin.get("hosts/a/")["capacity"] == {"VCPU": 99} and admin.all("flavors/") == []


@pytest.mark.parametrize("format", ["csv", "xlsx", "yaml"])
def test_projects_images_groups_and_private_flavors_export_and_import_unchanged(apply, admin, format):
    apply(FLEET)
    for kind in ("projects", "images", "groups", "flavors"):
        result = admin.post(f"import/{kind}/", admin.call("GET", f"export/{kind}/?format={format}").content, 200)
        assert (result["unchanged"], result["changes"]) == (result["rows"], []) and result["rows"]


def test_the_openstack_commands_lists_of_projects_and_images_import_with_their_ids(admin):
    id = "6f70656e737461636b20342065766572"
    listed = [{"ID": id, "Name": "demo", "Domain ID": "default", "Description": "", "Enabled": True}]
    assert admin.post("import/projects/", json.dumps(listed).encode(), 200)["notes"] == []
    admin.post("import/projects/", f"ID,Name,quota:cores,quota:instances\n{id},renamed,-1,0\n".encode(), 200)
    assert admin.get(f"projects/{id}/").items() >= {"name": "renamed", "quota": {"requests": 0}}.items()
    images = b"Name,Status,Visibility\ndebian,active,public\nsecret,active,private\nhalf,queued,public\n"
    assert len(admin.post("import/images/", images, 200)["notes"]) == 3
    assert [image["name"] for image in admin.all("images/")] == ["debian"]


def test_the_example_in_the_docs_applies_even_with_its_fence(admin):
    example = re.search(r"```yaml.*?```", (Path(__file__).parents[2] / "docs/command.md").read_text(), re.DOTALL)[0]
    results = admin.call("POST", "apply/", example.encode()).json()["results"]
    assert [each["created"] for each in results] == [1] * 7
