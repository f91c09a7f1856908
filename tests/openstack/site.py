"""A real server with simulated hosts and a small catalog, for clients that we did not write."""

from contextlib import contextmanager

import yaml

from scheduler.agent.drivers.simulated import Simulation
from scheduler.agent.protocol import HostReport, Supply
from scheduler.agent.simulation import BackgroundAgents, simulated_hosts
from tests.installation import Installation
from tests.parts import eventually

PASSWORD = "a-password-for-tests"
HOSTS = ("node-1", "node-2", "node-3")
CATALOG = {
    "projects": [{"name": "shop"}, {"name": "lab"}],
    "flavors": [
        {"name": "small", "compute_id": "1", "vcpus": 1, "memory_mb": 512, "disk_gb": 1},
        {"name": "medium", "compute_id": "2", "vcpus": 2, "memory_mb": 1024, "disk_gb": 2},
    ],
    "images": [{"name": name, "url": f"https://images.invalid/{name}.qcow2"} for name in ("debian", "rocky")],
    "networks": [{"name": "lan", "kind": "bridge", "bridge": "br0", "cidr": "192.0.2.0/24"}],
}


@contextmanager
def running(folder, **settings):
    inventory = {"VCPU": Supply(total=64), "MEMORY_MB": Supply(total=65536), "DISK_GB": Supply(total=500)}
    plans = simulated_hosts(dict.fromkeys(HOSTS, HostReport(inventory=inventory)), folder / "agents", Simulation())
    with Installation(folder, **settings) as site:
        site.serve()
        site.api.post("apply/", CATALOG, 200)
        with BackgroundAgents(site.url, site.join_token(), plans):
            eventually(lambda: len(site.api.all("hosts/?state=up")) == len(HOSTS))
            yield site
        assert "Traceback" not in site.log(), site.log()


def write_clouds(site, file):
    """The cloud `admin` logs in with an API token, and `shop` with a member's password."""
    site.api.post("users/", {"name": "member", "password": PASSWORD, "projects": {"shop": "member"}})
    auth = {"auth_url": f"{site.url}/identity/v3"}
    by_token = auth | {"application_credential_id": "any", "application_credential_secret": site.token}
    domains = {"user_domain_name": "Default", "project_domain_name": "Default"}
    by_password = auth | domains | {"username": "member", "password": PASSWORD, "project_name": "shop"}
    clouds = {"admin": {"auth_type": "v3applicationcredential", "auth": by_token}, "shop": {"auth": by_password}}
    file.write_text(yaml.safe_dump({"clouds": clouds}))
