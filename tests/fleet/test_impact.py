"""What a dry run, a review and an import's preview say that a change does to the rest of the fleet."""

import io
import json
from uuid import UUID

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from tests.leases.clock import at

DRY = "?dry_run=true"
LOW_RATIO = b"name,vcpus,allocation_ratio:VCPU\na,8,0.1\nnew,4,1\n"


@pytest.fixture(autouse=True)
def fleet(admin, place, clock):
    for name in "ab":
        admin.host(name, 8)
    admin.aggregate("ssd", ["a"], {"disk": "ssd"})
    place("vm", 4, extra_specs={"disk": "ssd"})


def test_a_host_edit_shows_what_it_puts_over_capacity_or_out_of_its_aggregate(admin):
    shrunk = admin.patch(f"hosts/a/{DRY}", {"inventory": {"VCPU": 2}})["impact"]
    assert (shrunk["over_capacity"], shrunk["capacity"]) == (["a"], {"VCPU": -6, "MEMORY_MB": -16384})
    assert [each["name"] for each in admin.patch(f"hosts/a/{DRY}", {"aggregates": []})["impact"]["mismatches"]] == [
        "vm"
    ]
    assert admin.patch(f"hosts/a/{DRY}", {"enabled": False})["impact"]["mismatches"] == []
    assert "impact" not in admin.patch("hosts/a/", {"inventory": {"VCPU": 3}})
    assert admin.patch(f"hosts/a/{DRY}", {"inventory": {"VCPU": 2}})["impact"]["over_capacity"] == ["a"]
    assert admin.patch(f"hosts/a/{DRY}", {"facts": {"rack": "1"}})["impact"]["over_capacity"] == []


def test_the_host_form_asks_first_only_when_the_edit_does_harm(admin, as_admin):
    path = f"/hosts/{admin.get('hosts/a/')['id']}/edit/"
    assert as_admin.get(path).submit(facts={"rack": "1"}).saved
    warned = as_admin.get(path).submit(aggregates=[])
    assert not warned.saved and "1 request would no longer match its host" in warned.text
    assert admin.get("hosts/a/")["aggregates"] == ["ssd"]
    assert warned.submit().saved and admin.get("hosts/a/")["aggregates"] == []


def test_a_save_whose_impact_has_changed_shows_the_new_one(admin, as_admin, place):
    path = f"/aggregates/{admin.get('aggregates/ssd/')['id']}/metadata/"
    reviewed = as_admin.get(path).submit(metadata={"disk": "ssd", "cpu_allocation_ratio": "0.5"})
    assert "Over capacity" not in reviewed.text
    place("large", 4, candidate_hosts=["a"])
    again = reviewed.submit()
    assert not again.saved and "Over capacity afterwards: a" in again.text


def test_a_new_conflict_is_shown_and_an_old_one_is_not(admin, as_admin):
    admin.patch("aggregates/ssd/", {"metadata": {"cpu_allocation_ratio": "1"}})
    all_hosts, doubled = admin.aggregate("all", ["a", "b"], {}), {"metadata": {"cpu_allocation_ratio": "2"}}
    conflict = {"key": "cpu_allocation_ratio", "values": ["1", "2"], "host_count": 1, "hosts": ["a"]}
    assert admin.patch(f"aggregates/all/{DRY}", doubled)["impact"]["conflicts"] == [conflict]
    page = as_admin.get(f"/aggregates/{all_hosts['id']}/metadata/").submit(**doubled)
    assert "disagree on cpu_allocation_ratio (1 and 2), and the smallest would win, on 1 host: a" in page.text
    admin.patch("aggregates/all/", doubled)
    assert admin.patch(f"aggregates/all/{DRY}", {"metadata": {"row": "1"}})["impact"]["conflicts"] == []
    [joining] = admin.post(f"aggregates/ssd/hosts/{DRY}", {"add": ["b"]}, 200)["impact"]["conflicts"]
    assert joining["hosts"] == ["b"]


@pytest.mark.parametrize("by", ["name", "id"])
@pytest.mark.parametrize(
    ("noun", "key", "fields"),
    [
        ("flavor", "instance_type", {"resources": {"VCPU": 1}}),
        ("image", "isolated_images", {}),
        ("project", "filter_tenant_id_x", {}),
    ],
)
def test_deleting_what_an_aggregate_is_kept_for_warns(admin, as_admin, noun, key, fields, by):
    row, unlisted = (admin.post(f"{noun}s/", {"name": name, **fields}) for name in ("special", "plain"))
    admin.aggregate("kept", ["b"], {key: row[by]})
    [kept] = admin.delete(f"{noun}s/special/{DRY}", 200)["impact"]["kept_for_missing"]
    assert (kept["aggregate"], kept["missing"], kept["lists_nothing_else"]) == ("kept", [row[by]], True)
    admin.delete(f"{noun}s/plain/{DRY}", 204)
    assert "Its 1 host could take nothing" in as_admin.get(f"/{noun}s/{row['id']}/delete/").text
    assert "could take nothing" not in as_admin.get(f"/{noun}s/{unlisted['id']}/delete/").text


def test_a_list_that_names_no_flavor_warns(admin):
    admin.post("flavors/", {"name": "small", "resources": {"VCPU": 1}})
    [kept] = admin.patch(f"aggregates/ssd/{DRY}", {"metadata": {"instance_type": "small, smal"}})["impact"][
        "kept_for_missing"
    ]
    assert (kept["missing"], kept["lists_nothing_else"]) == (["smal"], False)


def test_isolating_an_image_shows_its_guests_on_other_hosts(admin, place):
    admin.post("images/", {"name": "secret"})
    place("elsewhere", image="secret", candidate_hosts=["a"])
    vault = {"name": "vault", "hosts": ["b"], "metadata": {"isolated_images": "secret"}}
    assert [each["name"] for each in admin.post(f"aggregates/{DRY}", vault)["impact"]["mismatches"]] == ["elsewhere"]


def test_deleting_or_disabling_a_host_shows_what_becomes_of_its_leases(admin, as_admin):
    admin.post("leases/", {"name": "big", "start": at(10), "end": at(12), "resources": {"VCPU": 8}})
    impact = admin.delete(f"hosts/b/{DRY}", 200)["impact"]
    assert (impact["hosts"], [each["outcome"] for each in impact["leases"]]) == (1, ["degraded"])
    admin.host("c", 8)
    warned = as_admin.get(f"/hosts/{admin.get('hosts/b/')['id']}/disable/").submit(disabled_reason="Repair")
    assert not warned.saved and "would be relocated, and then be on c" in warned.text


def test_an_import_shows_its_impact(admin, as_admin, tenant, tmp_path, monkeypatch):
    assert admin.post(f"import/hosts/{DRY}", LOW_RATIO, 200)["impact"]["over_capacity"] == ["a"]
    assert "impact" not in tenant.post(f"import/requests/{DRY}", b"name,vcpus\nr,1\n", 200)
    page = as_admin.post("/import/", {"kind": "hosts", "file": SimpleUploadedFile("hosts.csv", LOW_RATIO)})
    assert "Over capacity afterwards: a" in page.text
    (path := tmp_path / "hosts.csv").write_bytes(LOW_RATIO)
    monkeypatch.setattr("portal.management.base.MoorageCommand.prepare_database", lambda self: None)
    call_command("import", "hosts", str(path), "--dry-run", stdout=(out := io.StringIO()), stderr=out)
    assert "Over capacity afterwards: a." in out.getvalue()


def test_an_ironic_import_that_degrades_a_lease_asks_first(admin, as_admin):
    def listing(**fields):
        node = {"uuid": str(UUID(int=1)), "name": "m", "provision_state": "available", "resource_class": "gold"}
        return json.dumps([node | fields]).encode()

    admin.post("import/ironic/", listing(), 200)
    size = {"kind": "baremetal", "resources": {"CUSTOM_GOLD": 1}}
    admin.post("leases/", {"name": "metal", "start": at(10), "end": at(12), **size})
    broken = listing(maintenance=True)
    assert [each["outcome"] for each in admin.post(f"import/ironic/{DRY}", broken, 200)["impact"]["leases"]] == [
        "degraded"
    ]
    warned = as_admin.get("/machines/import/").submit(file=SimpleUploadedFile("nodes.json", broken))
    assert not warned.saved and "Lease metal (admin) would be degraded" in warned.text
    assert warned.submit(file=SimpleUploadedFile("nodes.json", broken)).saved
    assert admin.get("leases/metal/")["degraded"]
