"""OpenStack's own clients, unmodified, against a live Moorage."""

import json
import shlex
import subprocess

from tests.placement.clients import new_id
from tests.placement.peer import SCRIPTS


def output_of(command, folder):
    finished = subprocess.run(command, capture_output=True, text=True, cwd=folder, env={"HOME": str(folder)})
    assert finished.returncode == 0, finished.stderr[-4000:]
    return finished.stdout


def test_the_openstack_command_with_osc_placement(peers, live, tmp_path):
    login = ["--os-auth-type", "admin_token", "--os-token", live.token, "--os-endpoint", f"{live.url}/placement"]

    def openstack(line):
        # No microversion is named, so the client negotiates one.
        printed = output_of([peers / "bin/openstack", *login, *shlex.split(line)], tmp_path)
        return json.loads(printed) if printed else None

    host, consumer = openstack("resource provider create cli-host -f json")["uuid"], new_id()
    openstack(f"resource provider inventory set {host} --resource VCPU=8 --resource VCPU:allocation_ratio=2 -f json")
    openstack(f"resource provider trait set {host} --trait HW_CPU_X86_AVX2 -f json")
    [candidate] = openstack("allocation candidate list --resource VCPU=12 --required HW_CPU_X86_AVX2 -f json")
    assert (candidate["resource provider"], candidate["inventory used/capacity"]) == (host, "VCPU=0/16")

    owner = "--project-id theirs --user-id someone --consumer-type INSTANCE"
    openstack(f"resource provider allocation set {consumer} --allocation rp={host},VCPU=12 {owner} -f json")
    assert openstack(f"resource provider usage show {host} -f json") == [{"resource_class": "VCPU", "usage": 12}]
    seen = live.api.get("hosts/cli-host/")
    assert (seen["id"], seen["used"], seen["traits"]) == (host, {"VCPU": 12}, ["HW_CPU_X86_AVX2"])

    openstack(f"resource provider allocation delete {consumer}")
    openstack(f"resource provider delete {host}")
    live.api.get("hosts/cli-host/", 404)


def test_novas_scheduler_report_client(peers, live, tmp_path):
    live.api.post("users/", {"name": "nova", "role": "service"})
    token = live.api.post("tokens/", {"user": "nova"})["token"]
    settings = tmp_path / "nova.conf"
    settings.write_text(f"[placement]\nauth_type = admin_token\ntoken = {token}\nendpoint = {live.url}/placement\n")
    seen = json.loads(output_of([peers / "bin/python", SCRIPTS / "nova_client.py", settings], tmp_path))

    host = live.api.get(f"hosts/{seen.pop('host')}/")
    assert (host["name"], len(host["aggregates"])) == ("compute-1", 1)
    reshaped, counted = {"host": {"VCPU": 4, "MEMORY_MB": 2048}, "gpu": {"VGPU": 1}}, {"cores": 4, "ram": 2048}
    assert seen == {
        "candidates": 1,
        "vcpu": {"capacity": 16, "used": 0},
        "claimed": True,
        "held": {"host": {"VCPU": 4, "MEMORY_MB": 2048, "VGPU": 1}},
        "quota": {"project": counted, "user": counted},
        "claimed too much": False,
        "dropped inventory in use": "InventoryInUse",
        "reshaped": reshaped,
        "moved": True,
        "after the move": [{}, reshaped],
        "deleted": True,
        "after the delete": {},
        "reinstalled": "ResourceProviderCreationFailed",
    }
