"""`moorage import openstack`, from a second Moorage and from the sample replies in Nova's own package."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit
from uuid import uuid4

import pytest
import yaml

from scheduler.queries.accounting import invariants
from tests.installation import Installation
from tests.openstack import site as sites
from tests.parts import eventually

pytestmark = pytest.mark.both_databases
CLOUD = {
    "projects": [{"name": "shop", "quota": {"requests": 9}}, {"name": "lab"}],
    "hosts": [
        {
            "name": "a",
            "inventory": {"VCPU": {"total": 4, "allocation_ratio": 2}, "MEMORY_MB": 8192, "DISK_GB": 99, "PGPU": 1},
        },
        {"name": "b", "vcpus": 4, "memory_mb": 8192, "disk_gb": 99, "traits": ["HW_CPU_X86_AVX2"]},
    ],
    "aggregates": [{"name": "east", "zone": "east", "hosts": ["a", "b"], "metadata": {"rack": "r1"}}],
    "flavors": [
        *sites.CATALOG["flavors"],
        {"name": "gpu", "resources": {"VCPU": 1, "MEMORY_MB": 512, "PGPU": 1}, "projects": ["lab"]},
    ],
    "images": [{"name": "debian", "properties": {"os_distro": "debian"}}],
    "groups": [{"name": "apart", "project": "shop", "policy": "anti-affinity"}],
}


@pytest.fixture
def source(tmp_path, monkeypatch):
    with Installation(tmp_path) as site:
        site.serve()
        site.api.post("apply/", CLOUD, 200)
        sites.write_clouds(site, tmp_path / "clouds.yaml")
        monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))
        yield site


def servers(api):
    fields = ("id", "project", "host", "status", "resources", "image", "group", "metadata", "tags", "locked")
    return {each["name"]: [each[name] for name in fields] for each in api.all("requests/") if each["host"]}


def test_a_second_moorage_is_copied_and_followed_and_never_written_to(source, admin, moorage, schedule):
    theirs = source.api
    for name in ("web-1", "web-2"):
        theirs.request(
            name, project="shop", flavor="small", image="debian", group="apart", metadata={"a": "b"}, tags=["t"]
        )
    theirs.request("train", project="lab", flavor="gpu", locked=True), theirs.request("waits", 99, project="lab")
    eventually(lambda: not theirs.all("requests/?status=REQUESTED_NEW"))
    for name in servers(theirs):
        theirs.report(name, "RUNNING")
    theirs.patch("projects/shop/", {"quota": {"requests": 1}})
    audited = theirs.all("audit/")

    preview = moorage("import openstack --cloud admin --dry-run")
    assert "Servers: create web-1" in preview.out and "on no host that is imported: waits" in preview.err
    assert admin.all("hosts/") == []
    assert "Servers: 3 created" in moorage("import openstack --cloud admin").out
    assert servers(admin) == servers(theirs) and invariants.breaches() == []
    for path, fields in {
        "hosts/a/": ("id", "capacity", "used", "zone"),
        "hosts/b/": ("traits", "used"),
        "aggregates/east/": ("id", "hosts", "metadata"),
        "flavors/gpu/": ("public", "projects", "compute_id"),
        "projects/shop/": ("id", "quota", "used"),
    }.items():
        assert [admin.get(path)[name] for name in fields] == [theirs.get(path)[name] for name in fields], path
    assert "Everything matches already" in moorage("import openstack --cloud admin").out
    assert theirs.all("audit/") == audited

    theirs.delete("requests/web-2/?force=true", 202), theirs.patch("requests/web-1/", {"name": "www"})
    theirs.post(f"moves/{theirs.post('requests/www/move/', {'flavor': 'medium'})['id']}/confirm/", {}, 200)
    theirs.report("train", "STOPPED")
    assert "keep their room until you add --prune: web-2" in moorage("import openstack --cloud admin --dry-run").err
    moorage("import openstack --cloud admin --prune"), schedule()
    assert servers(admin) == servers(theirs)
    assert "needs an admin" in moorage("import openstack --cloud shop", 1).err
    assert "Logging in failed" in moorage("import openstack --cloud none", 1).err


PROJECT, HYPERVISOR, SERVER, AGGREGATE = "6f70656e737461636b20342065766572", *(str(uuid4()) for _ in range(3))
SAMPLES = {
    "": "versions/v21-version-get-resp",
    "os-hypervisors/detail": "os-hypervisors/v2.53/hypervisors-detail-resp",
    "os-aggregates": "os-aggregates/v2.81/aggregates-list-get-resp",
    "flavors/detail": "flavors/v2.75/flavors-detail-resp",
    "os-server-groups": "os-server-groups/v2.64/server-groups-list-resp",
    f"os-quota-sets/{PROJECT}": "os-quota-sets/v2.57/quotas-show-get-resp",
    "servers/detail": "servers/v2.73/servers-details-resp",
}
BLANKS = {
    "hypervisor_id": HYPERVISOR,
    "id": SERVER,
    "uuid": AGGREGATE,
    "isotime": "2020-01-01T00:00:00Z",
    "max_api_version": "2.104",
}


@pytest.fixture
def sampled(peers, tmp_path, monkeypatch):
    """Nova's templates with their blanks filled in, behind a simulated Keystone. It has no Glance or Placement."""
    [folder] = peers.glob("lib/*/site-packages/nova/tests/functional/api_sample_tests/api_samples")
    methods = []

    class Handler(BaseHTTPRequestHandler):
        def reply(self, text):
            methods.append(self.command)
            self.send_response(200), self.send_header("X-Subject-Token", "token"), self.end_headers()
            self.wfile.write(text.encode())

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            paths = {"compute": f"/v2.1/{PROJECT}", "identity": "/v3"}
            catalog = [
                {"type": kind, "endpoints": [{"interface": "public", "url": url + path}]}
                for kind, path in paths.items()
            ]
            self.reply(json.dumps({"token": {"expires_at": "2999-01-01T00:00:00Z", "catalog": catalog, "methods": []}}))

        def do_GET(self):
            if (path := urlsplit(self.path).path) == "/v3/projects":
                return self.reply(json.dumps({"projects": [{"id": PROJECT, "name": "demo"}]}))
            text = (folder / f"{SAMPLES[re.sub(f'^/v2.1/({PROJECT}/)?', '', path)]}.json.tpl").read_text()
            if "marker=" in self.path:
                text = '{"hypervisors": []}'
            # Each sample comes from a cloud of its own, and so names another host.
            filled = re.sub(r"%\((\w+)\)s", lambda blank: BLANKS.get(blank[1], "compute"), text)
            return self.reply(filled.replace("fake-mini", "host2"))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        auth = {"auth_url": f"{url}/v3", "application_credential_id": "a", "application_credential_secret": "b"}
        (tmp_path / "clouds.yaml").write_text(
            yaml.safe_dump({"clouds": {"nova": {"auth_type": "v3applicationcredential", "auth": auth}}})
        )
        monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield methods
        server.shutdown()


def test_novas_sample_replies(sampled, admin, moorage, schedule):
    said = moorage("import openstack --cloud nova --without m1.xlarge")
    schedule()
    assert "no Placement service" in said.err and sampled.count("POST") == 1
    host, server = admin.get("hosts/host2/"), admin.get(f"requests/{SERVER}/")
    assert (host["id"], host["zone"], host["used"]) == (
        HYPERVISOR,
        "london",
        {"VCPU": 1, "MEMORY_MB": 512, "DISK_GB": 1},
    )
    wanted = {"name": "new-server-test", "flavor": "m1.tiny", "host": "host2", "status": "RUNNING", "locked": True}
    assert server.items() >= wanted.items() and server["metadata"] == {"My Server Name": "Apache1"}
    assert admin.get("projects/demo/")["quota"] == {"requests": 10, "VCPU": 20, "MEMORY_MB": 51200}
    assert admin.get("groups/test/")["max_per_scope"] == 3
    assert (
        admin.get("flavors/m1.tiny.specs/").items()
        >= {"compute_id": "6", "extra_specs": {"hw:numa_nodes": "1"}}.items()
    )
    admin.get("flavors/m1.xlarge/", 404)
    assert "Everything matches already" in moorage("import openstack --cloud nova --without m1.xlarge").out


def cloud_with(server):
    hosts = [{"name": "a", "vcpus": 2}]
    given = {
        "id": SERVER,
        "name": "web",
        "project": "admin",
        "host": "a",
        "status": "RUNNING",
        "resources": {"VCPU": 3},
    }
    return {"source": "theirs", "manifest": {"hosts": hosts}, "servers": [given | server]}


def test_a_server_runs_where_it_runs_although_the_host_is_too_small_or_lacks_a_class(admin, schedule):
    result = admin.post("import/openstack/", cloud_with({"extra_specs": {"hw:cpu_policy": "dedicated"}}), 200)
    schedule()
    assert "with no flavor or specs: web" in result["results"][-1]["notes"][0]
    assert admin.get("hosts/a/").items() >= {"used": {"VCPU": 3}, "over_capacity": True}.items()


def test_a_claim_that_was_copied_from_placement_is_taken_over_and_not_doubled(admin, schedule):
    from tests.placement.clients import Placement

    Placement.in_process(admin.token).claim(SERVER, {admin.host("a")["id"]: {"VCPU": 2}})
    admin.post("import/openstack/", cloud_with({"resources": {"VCPU": 2}}), 200), schedule()
    assert admin.get("hosts/a/")["used"]["VCPU"] == 2 and admin.get("requests/web/")["status"] == "RUNNING"


def test_a_server_that_was_deleted_here_does_not_come_back(admin):
    admin.post("import/openstack/", cloud_with({}), 200), admin.delete("requests/web/?force=true", 202)
    again = admin.post("import/openstack/", cloud_with({}), 200)["results"][-1]
    assert "left as they are here" in again["notes"][0] and admin.all("requests/") == []
