import base64
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from scheduler.models import Request
from tests.clients import PUBLIC_KEY

pytestmark = pytest.mark.both_databases


def state(client, id):
    server = client.server(id)
    return server["status"], server["OS-EXT-STS:task_state"]


def test_a_server_is_a_request_with_all_that_it_was_given(member, tenant, nova, hosts):
    network = tenant.post("networks/", {"name": "back", "kind": "overlay", "cidr": "10.0.0.0/24"})
    member.post("os-keypairs", {"keypair": {"name": "laptop", "public_key": PUBLIC_KEY}}, 201)
    given = {"key_name": "laptop", "metadata": {"role": "db"}, "tags": ["prod"], "description": "Orders"}
    networks, user_data = [{"uuid": network["id"], "fixed_ip": "10.0.0.7"}], base64.b64encode(b"#!/bin/sh\n").decode()
    id = member.boot("db", networks=networks, user_data=user_data, availability_zone="default", **given)
    assert state(member, id) == ("BUILD", "scheduling")
    hosts.settle()
    server, request = member.server(id), tenant.get("requests/db/")
    assert server.items() >= (given | {"status": "ACTIVE", "hostId": ""}).items()
    assert (request["id"], request["user_data"], request["ssh_keys"]) == (id, "#!/bin/sh\n", [PUBLIC_KEY])
    [port] = member.get(f"/network/v2.0/ports?device_id={id}")["ports"]
    assert server["addresses"]["back"][0]["addr"] == port["fixed_ips"][0]["ip_address"] == "10.0.0.7"
    assert "OS-EXT-SRV-ATTR:host" not in server and nova.server(id)["OS-EXT-SRV-ATTR:host"] in "ab"
    assert not member.at("2.1").server(id).keys() & {"tags", "locked", "description"}
    member.delete(f"servers/{id}")
    assert state(member, id) == ("ACTIVE", "deleting")
    hosts.settle()
    member.get(f"servers/{id}", 404)


def test_a_server_that_fits_nowhere_has_the_explanation_as_its_fault(member, tenant, nova, admin, hosts):
    admin.patch("flavors/small/", {"resources": {"VCPU": 99}})
    failed, waiting = member.boot("failed"), member.boot("waiting", hints={"wait": "true"})
    hosts.settle()
    assert member.server(failed)["fault"]["message"] == tenant.get("requests/failed/")["reason"]
    assert nova.server(failed)["fault"]["message"] == admin.get("requests/failed/")["reason"]
    assert "2 hosts" in nova.server(failed)["fault"]["message"] and "2 hosts" not in str(member.server(failed))
    assert state(member, waiting) == ("BUILD", "scheduling")


@pytest.mark.parametrize(
    ("fields", "status", "said"),
    [
        ({"adminPass": "x", "user_data": "YQ=="}, 400, "set the password there"),
        ({"security_groups": [{"name": "default"}]}, 400, "no security groups"),
        ({"hints": {"same_host": "x"}}, 400, "The hint 'same_host' is not served"),
        ({"hints": {"priority": "5"}}, 403, "priority of at most 0"),
        ({"host": "a"}, 403, "Only an admin may name hosts"),
        ({"availability_zone": "default:a"}, 403, "Only an admin may name hosts"),
        ({"user_data": "/w=="}, 400, "user_data"),
        ({"flavorRef": "9"}, 400, "no flavor"),
        ({"key_name": "none"}, 400, "no key pair"),
        (
            {"block_device_mapping_v2": [{"uuid": "v", "source_type": "volume", "boot_index": 0}]},
            400,
            "boots from an image",
        ),
    ],
)
def test_what_is_not_served_is_refused_and_stores_nothing(member, tenant, catalog, fields, status, said):
    assert said in member.boot("web", status, **fields)
    assert tenant.all("requests/") == []


def test_power_rebuild_and_the_console_log(member, hosts, admin):
    id = member.boot("web")
    hosts.settle()
    member.act(id, "os-stop")
    assert state(member, id) == ("ACTIVE", "powering-off")
    hosts.settle()
    assert "already stopped" in member.act(id, "os-stop", expect=409)
    member.act(id, "reboot", {"type": "HARD"}), hosts.settle()
    member.act(id, "reboot", {"type": "SOFT"})
    assert state(member, id) == ("REBOOT", "rebooting")
    hosts.settle()
    rocky = admin.get("images/rocky/")["id"]
    rebuilt = member.act(id, "rebuild", {"imageRef": rocky, "name": "new", "metadata": {"a": "b"}})["server"]
    assert (rebuilt["status"], rebuilt["name"], rebuilt["image"]["id"]) == ("REBUILD", "new", rocky)
    hosts.settle()
    assert state(member, id) == ("ACTIVE", None)
    assert member.act(id, "os-getConsoleOutput", {}, 200)["output"] == admin.get("requests/new/console/")["text"]
    assert "is not served" in member.act(id, "pause", expect=501)
    member.act(id, "dance", expect=400)


def test_a_password_and_a_rebuilds_keys_reach_cloud_init(member, tenant, hosts):
    def given():
        request = Request.objects.get(name="web")
        return request.boot.get("ssh_keys"), yaml.safe_load(request.boot["user_data"])

    def rebuild(expect=202, **fields):
        member.act(id, "rebuild", {"imageRef": tenant.get("images/rocky/")["id"], **fields}, expect), hosts.settle()

    id = member.boot("web", adminPass='a": #b')
    hosts.settle()
    assert given()[1]["chpasswd"]["users"] == [{"name": "root", "password": 'a": #b', "type": "text"}]
    member.post("os-keypairs", {"keypair": {"name": "laptop", "public_key": PUBLIC_KEY}}, 201)
    rebuild(adminPass="new", key_name="laptop")
    assert (len(given()[0]), given()[1]["chpasswd"]["users"][0]["password"]) == (1, "new")
    rebuild(user_data="YQ==", key_name=None), rebuild(400, adminPass="lost"), rebuild(400, key_name="absent")
    assert given() == (None, "a")


def test_a_resize_is_confirmed_or_reverted_and_a_live_migration_confirms_itself(member, nova, hosts):
    id = member.boot("web")
    hosts.settle()
    member.act(id, "resize", {"flavorRef": "1"}, 400)
    for step, status, vcpus in (("revertResize", 202, 1), ("confirmResize", 204, 2)):
        member.act(id, "resize", {"flavorRef": "2"})
        assert member.server(id)["status"] == "RESIZE"
        hosts.settle()
        assert member.names("status=VERIFY_RESIZE") == ["web"]
        member.act(id, step, expect=status), hosts.settle()
        assert (member.server(id)["status"], member.server(id)["flavor"]["vcpus"]) == ("ACTIVE", vcpus)
    before = nova.server(id)["OS-EXT-SRV-ATTR:host"]
    nova.act(id, "os-migrateLive", {"host": None, "block_migration": "auto"})
    [under_way] = nova.get(f"servers/{id}/migrations")["migrations"]
    assert (nova.server(id)["status"], under_way["source_compute"]) == ("MIGRATING", before)
    hosts.settle()
    assert nova.server(id)["OS-EXT-SRV-ATTR:host"] == under_way["dest_compute"] != before
    listed = member.get("os-migrations")["migrations"]
    story = [(each["migration_type"], each["status"], each["dest_compute"]) for each in listed]
    assert story == [("live-migration", "completed", None), ("resize", "confirmed", None), ("resize", "reverted", None)]


def test_an_evacuation_needs_a_host_that_is_down_and_never_one_that_still_reports(nova, admin, hosts):
    plain = admin.host("plain")
    on_agent, on_plain = nova.boot("x", host="a"), nova.boot("y", host="plain")
    admin.host("spare"), hosts.settle(), admin.report("y", "RUNNING")
    assert "is not down" in nova.act(on_plain, "evacuate", {}, 400)
    for host in (plain, admin.get("hosts/a/")):
        nova.put(f"os-services/{host['id']}", {"forced_down": True})
    assert "would run twice" in nova.act(on_agent, "evacuate", {}, 409)
    nova.act(on_plain, "evacuate", {"host": "spare"}, 200)
    assert nova.server(on_plain)["status"] == "REBUILD"


def test_a_lock_holds_in_both_apis(member, tenant, hosts):
    id = member.boot("web")
    hosts.settle()
    member.act(id, "lock", {"locked_reason": "Month end"})
    assert (member.server(id)["locked_reason"], member.names("locked=true")) == ("Month end", ["web"])
    member.delete(f"servers/{id}", 409), member.act(id, "os-stop", expect=409), tenant.delete("requests/web/", 409)
    tenant.patch("requests/web/", {"locked": False})
    assert member.server(id)["locked_reason"] is None
    member.delete(f"servers/{id}")


def test_metadata_and_tags(member, tenant, catalog):
    path = f"servers/{member.boot('web', metadata={'a': '1'})}"
    assert member.post(f"{path}/metadata", {"metadata": {"b": "2"}})["metadata"] == {"a": "1", "b": "2"}
    member.put(f"{path}/metadata/c", {"meta": {"c": "3"}}), member.delete(f"{path}/metadata/a")
    member.put(f"{path}/tags/x", None, 201), member.put(f"{path}/tags/x", None, 204), member.get(f"{path}/tags/y", 404)
    assert tenant.get("requests/web/").items() >= {"metadata": {"b": "2", "c": "3"}, "tags": ["x"]}.items()
    member.post(f"{path}/metadata", {"metadata": {str(n): "" for n in range(255)}}, 403)
    member.at("2.25").get(f"{path}/tags", 404)


def test_lists_are_filtered_sorted_and_paged_within_the_tokens_project(member, nova, hosts):
    for name, tags in {"web-1": ["web", "prod"], "web-2": ["web"], "db": ["prod"]}.items():
        member.boot(name, tags=tags)
    gone = nova.boot("gone")
    nova.delete(f"servers/{gone}"), hosts.settle()
    hour_ago = (datetime.now(UTC) - timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    for query, names in {
        "": ["db", "web-2", "web-1"],
        "name=^web&sort_key=display_name&sort_dir=asc": ["web-1", "web-2"],
        "name=(a%2B)%2B$": [],
        "name=^.*B%5C-[2-9]$": ["web-2"],
        "name=web-(": [],
        "limit=0": [],
        "tags=web,prod": ["web-1"],
        "tags-any=prod,none": ["db", "web-1"],
        "not-tags-any=prod": ["web-2"],
        "flavor=2": [],
        "status=active&all_tenants=1": ["db", "web-2", "web-1"],
    }.items():
        assert member.names(query) == names, query
    assert (nova.names(), len(nova.names("all_tenants")), nova.names(f"changes-since={hour_ago}")) == ([], 3, ["gone"])
    first = member.get("servers/detail?limit=2")
    assert [each["name"] for each in member.get(first["servers_links"][0]["href"])["servers"]] == ["web-1"]
    member.get("servers?host=a", 403), member.get("servers?vm_state=active", 400), member.get("servers?name=%00", 400)


def test_a_server_draws_from_a_lease_and_has_a_volume(member, tenant, admin, catalog, schedule):
    admin.host("a", inventory={"DISK_GB": 10})
    admin.post("pools/", {"name": "nfs", "capacity_gb": 9, "aggregate": admin.aggregate("all", ["a"], {})["name"]})
    volume = tenant.post("volumes/", {"name": "data", "size_gb": 1})
    end = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    tenant.post("leases/", {"name": "day", "flavor": "small", "end": end})
    disk = {"uuid": volume["id"], "source_type": "volume", "destination_type": "volume", "boot_index": -1}
    id = member.boot("web", hints={"lease": "day"}, block_device_mapping_v2=[disk])
    schedule()
    assert [each["id"] for each in member.server(id)["os-extended-volumes:volumes_attached"]] == [volume["id"]]
    assert "keeps its size" in member.act(id, "resize", {"flavorRef": "2"}, 409)
