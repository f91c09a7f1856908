"""Flavors, key pairs, server groups, quotas, images and networks."""

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_ssh_private_key

from tests.clients import PUBLIC_KEY

pytestmark = pytest.mark.both_databases


def flavor(nova, name, expect=200, **fields):
    return nova.post("flavors", {"flavor": {"name": name, "ram": 512, "vcpus": 1, "disk": 10} | fields}, expect)


def test_a_flavor_claims_root_ephemeral_and_swap_space_together(nova, admin):
    made = flavor(nova, "big", id=7, swap=1536, **{"OS-FLV-EXT-DATA:ephemeral": 5})["flavor"]
    assert (made["id"], made["disk"], made["swap"], made["OS-FLV-EXT-DATA:ephemeral"]) == ("7", 10, 1536, 5)
    assert admin.get("flavors/big/")["resources"]["DISK_GB"] == 17
    assert "has that id" in flavor(nova, "other", 409, id="7")
    assert [len(nova.get(f"flavors?minDisk={least}")["flavors"]) for least in (10, 11)] == [1, 0]
    admin.patch("flavors/big/", {"resources": {"VCPU": 1, "DISK_GB": 4, "PGPU": 2}})
    shown = nova.get("flavors/7")["flavor"]
    assert (shown["disk"], shown["swap"], shown["extra_specs"]) == (4, 0, {"resources:PGPU": "2"})
    nova.delete("flavors/7/os-extra_specs/resources:PGPU", 200)
    assert admin.get("flavors/big/")["resources"] == {"VCPU": 1, "DISK_GB": 4}
    assert ">= 8" in nova.post("flavors/7/os-extra_specs", {"extra_specs": {"cores": ">=8"}}, 400)


def test_flavors_come_in_pages_in_any_order(nova):
    for name, ram in {"a": 4096, "b": 512, "c": 512, "d": 1024}.items():
        flavor(nova, name, ram=ram)
    names, page = [], {"flavors_links": [{"href": "flavors?limit=1&sort_key=memory_mb&sort_dir=desc"}]}
    while "flavors_links" in page:
        page = nova.get(page["flavors_links"][0]["href"])
        names += [each["name"] for each in page["flavors"]]
    assert names == ["a", "d", "c", "b"]
    assert "marker" in nova.get("flavors?marker=none", 400)


def test_a_key_pair_is_a_saved_key_and_a_generated_one_matches_its_private_half(member, tenant, nova):
    member.post("os-keypairs", {"keypair": {"name": "laptop", "public_key": PUBLIC_KEY + "\n"}}, 201)
    made = member.post("os-keypairs", {"keypair": {"name": "made"}}, 201)["keypair"]
    public = load_ssh_private_key(made["private_key"].encode(), None).public_key()
    assert public.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode() == made["public_key"]
    assert [key["name"] for key in tenant.all("ssh-keys/")] == ["laptop", "made"]
    assert nova.get("os-keypairs") == {"keypairs": []}
    assert len(nova.get(f"os-keypairs?user_id={made['user_id']}")["keypairs"]) == 2
    member.post("os-keypairs", {"keypair": {"name": "x509", "type": "x509"}}, 400)
    member.at("2.1").delete("os-keypairs/made", 202)


def test_a_quota_is_set_in_novas_words_and_keeps_its_other_limits(nova, member, admin, catalog, schedule):
    path = f"os-quota-sets/{admin.patch('projects/shop/', {'quota': {'PGPU': 2}})['id']}"
    nova.put(path, {"quota_set": {"instances": 2, "cores": "3", "ram": -1}})
    assert admin.get("projects/shop/")["quota"] == {"PGPU": 2, "VCPU": 3, "requests": 2}
    member.boot("web", min_count=2, max_count=5, hints={"wait": "true"})
    assert "would pass its quota" in member.boot("third", 403)
    absolute = member.get("limits")["limits"]["absolute"]
    assert (absolute["totalInstancesUsed"], absolute["maxTotalCores"], absolute["maxTotalRAMSize"]) == (2, 3, -1)
    assert "Send force" in nova.put(path, {"quota_set": {"instances": 1}}, 400)
    assert "cannot be set" in nova.put(path, {"quota_set": {"key_pairs": 3}}, 400)
    nova.delete(path, 202)
    assert admin.get("projects/shop/")["quota"] == {"PGPU": 2}


def test_a_server_group_keeps_its_servers_apart(member, hosts):
    body = {"server_group": {"name": "apart", "policy": "anti-affinity"}}
    group = member.post("os-server-groups", body)["server_group"]["id"]
    ids = [member.boot(name, hints={"group": group}) for name in "xyz"]
    hosts.settle()
    assert [member.server(id)["status"] for id in ids] == ["ACTIVE", "ACTIVE", "ERROR"]
    assert member.at("2.1").get(f"os-server-groups/{group}")["server_group"]["members"] == ids
    assert "policies is for microversions" in member.post(
        "os-server-groups", {"server_group": {"name": "n", "policies": []}}, 400
    )


def test_images_and_networks_can_be_found_and_not_written(member, tenant, catalog):
    network = tenant.post("networks/", {"name": "back", "kind": "overlay", "cidr": "10.0.0.0/24"})
    first = member.get("/image/v2/images?limit=1&sort_key=name&sort_dir=asc")
    assert [page["images"][0]["name"] for page in (first, member.get(f"/image{first['next']}"))] == ["debian", "rocky"]
    assert "images.invalid" not in str(first)
    [subnet] = member.get(f"/network/v2.0/subnets?network_id={network['id']}")["subnets"]
    assert (subnet["cidr"], member.get("/network/v2.0/networks?shared=true")["networks"]) == ("10.0.0.0/24", [])
    assert "/api/v1/images/" in member.post("/image/v2/images", {"name": "new"}, 501)
    assert "/api/v1/networks/" in member.post("/network/v2.0/networks", {"network": {}}, 501)
    assert "no routers" in member.post("/network/v2.0/routers", {"router": {}}, 501)
