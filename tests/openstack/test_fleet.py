"""Aggregates, zones, hypervisors and services."""

import pytest

pytestmark = pytest.mark.both_databases


def test_microversions_are_negotiated_by_either_header(nova):
    def used(**headers):
        reply = nova.send("GET", "limits", headers={"OpenStack-API-Version": ""} | headers)
        return reply.status_code, reply.get("OpenStack-API-Version")

    assert used() == (200, "compute 2.1")
    assert used(**{"X-OpenStack-Nova-API-Version": "2.20"}) == (200, "compute 2.20")
    assert used(**{"OpenStack-API-Version": "volume 3.1, compute latest"}) == (200, "compute 2.87")
    for wanted, status in {"2.88": 406, "3.1": 406, "2.0": 406, "2": 400, "2.01": 400}.items():
        assert used(**{"OpenStack-API-Version": f"compute {wanted}"}) == (status, None)
    assert nova.get("/compute/")["versions"][0].items() >= {"min_version": "2.1", "version": "2.87"}.items()
    assert "The parameter 'hots' is not served" in nova.get("os-services?hots=a", 400)
    assert nova.at("2.74").get("os-services?hots=a") == {"services": []}


def test_an_aggregate_is_the_same_row_in_both_apis_and_its_number_is_never_reused(nova, admin):
    admin.host("a"), admin.host("b")
    made = nova.post("os-aggregates", {"aggregate": {"name": "fast", "availability_zone": "east"}})["aggregate"]
    path = f"os-aggregates/{made['id']}"
    nova.post(f"{path}/action", {"add_host": {"host": "a"}})
    nova.post(f"{path}/action", {"set_metadata": {"metadata": {"disk": "ssd", "gone": None}}})
    ours = admin.get(f"aggregates/{made['uuid']}/")
    assert (ours["hosts"], ours["metadata"]) == (["a"], {"availability_zone": "east", "disk": "ssd"})
    assert "uuid" not in nova.at("2.40").get(path)["aggregate"]
    assert [zone["zoneName"] for zone in nova.get("os-availability-zone")["availabilityZoneInfo"]] == [
        "default",
        "east",
    ]

    west = nova.get(f"os-aggregates/{admin.aggregate('west', ['b'], {'availability_zone': 'west'})['id']}")["aggregate"]
    assert "zone" in nova.post(f"os-aggregates/{west['id']}/action", {"add_host": {"host": "a"}}, 409)
    assert "still has hosts" in nova.delete(path, 400)
    nova.post(f"{path}/action", {"set_metadata": {"metadata": {"cpu_allocation_ratio": "lots"}}}, 400)
    nova.post(f"{path}/images", {"cache": []}, 501)
    nova.post(f"os-aggregates/{west['id']}/action", {"remove_host": {"host": "b"}})
    nova.delete(f"os-aggregates/{west['id']}", 200)
    assert nova.post("os-aggregates", {"aggregate": {"name": "west"}})["aggregate"]["id"] > west["id"]


def test_a_hypervisor_has_its_totals_with_what_is_reserved_counted_as_used(nova, admin, place):
    admin.host(
        "node-1", inventory={"VCPU": {"total": 8, "allocation_ratio": 4}, "MEMORY_MB": {"total": 4096, "reserved": 512}}
    )
    admin.host("node-2")
    request = place("web", 3, candidate_hosts=["node-1"])
    [found] = nova.get("os-hypervisors/detail?hypervisor_hostname_pattern=e-1&with_servers=true")["hypervisors"]
    figures = {"vcpus": 8, "vcpus_used": 3, "memory_mb_used": 512, "free_ram_mb": 3584, "running_vms": 1}
    assert found.items() >= (figures | {"servers": [{"uuid": request["id"], "name": "web"}]}).items()
    first = nova.get("os-hypervisors?limit=1")
    [second] = nova.get(first["hypervisors_links"][0]["href"])["hypervisors"]
    assert second["hypervisor_hostname"] == "node-2"
    number = nova.at("2.52").get("os-hypervisors")["hypervisors"][0]["id"]
    assert nova.at("2.52").get(f"os-hypervisors/{number}")["hypervisor"]["vcpus"] == 8
    assert nova.get("os-hypervisors/statistics")["hypervisor_statistics"]["vcpus"] == 12


def test_disabling_and_forcing_down_are_apart_and_each_keeps_work_off_the_host(nova, admin, place):
    service = f"os-services/{admin.host('a')['id']}"

    def after(**change):
        said = nova.put(service, change)["service"]
        return said["status"], said["state"], admin.get("hosts/a/")["enabled"]

    assert after(status="disabled", disabled_reason="fan") == ("disabled", "up", False)
    assert after(forced_down=True) == ("disabled", "down", False)
    assert after(status="enabled") == ("enabled", "down", False)
    assert place("web")["status"] == "WAITING"
    assert after(forced_down=False) == ("enabled", "up", True)
    nova.at("2.11").put("os-services/force-down", {"host": "a", "binary": "nova-compute", "forced_down": True})
    assert admin.patch("hosts/a/", {"enabled": True}).items() >= {"enabled": True, "forced_down": False}.items()
    reason = {"host": "a", "binary": "nova-compute", "disabled_reason": "disk"}
    assert nova.at("2.1").put("os-services/disable-log-reason", reason)["service"]["status"] == "disabled"
    assert admin.get("hosts/a/")["disabled_reason"] == "disk"
