"""What happens to the released installation before it is upgraded, and what REST and Placement then say about it."""

from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from tests.clients import PUBLIC_KEY
from tests.parts import eventually, stop
from tests.placement.clients import Placement, new_id

ODD_TEXT = 'ünï "quoted" \\ \u2028 %s <b>'
PASSWORD = "a-password-from-before"
AGENT = ["node", "--driver=simulated", "--delay=0", "--hosts=2", "--inventory=VCPU=16"]
RETRIED_CALL = {
    "path": "requests/",
    "body": {"flavor": "small", "zone": "east"},
    "headers": {"Idempotency-Key": "once"},
}
# Worked out anew for each call, from the clock or by a search that may improve.
NOT_STORED = ("/capacity/", "/overview/", "/timeline/", "/fixes/", "/export/", "/schema/", "/events/")


def hence(**delta):
    return (datetime.now(UTC) + timedelta(**delta)).isoformat()


def live_through(site):
    """Leaves only the web process running, with work of every kind half done. Returns the secrets that it was given."""
    worker = site.start("worker")
    site.serve("web")
    secrets = _add_accounts(site.api)
    _add_fleet(site.api, Placement(site.api, secrets["nova"]))
    secrets["join"] = site.api.post("join-tokens/", {"name": "rack", "aggregates": ["managed"]})["token"]
    agent = site.agent(*AGENT, token=secrets["join"])
    eventually(lambda: len(site.api.all("hosts/?q=node")) == 2, 60)
    _add_work(site, site.client(secrets["ann"]))
    _add_moves_and_plans(site)
    stop(agent)
    _leave_work_for_the_agent(site)
    stop(worker)
    _leave_work_for_the_worker(site.api)
    return secrets


def _add_accounts(api):
    api.post("projects/", {"name": "shop", "quota": {"VCPU": 40, "requests": 30, "leases": 5}})
    api.post("projects/", {"name": "Zürich", "confined": True})
    api.post("users/", {"name": "ann", "password": PASSWORD, "projects": {"shop": "member", "Zürich": "reader"}})
    api.post("users/", {"name": "nova", "role": "service"})
    api.post("users/", {"name": "olga", "role": "operator"})
    api.post("ssh-keys/", {"name": "laptop", "user": "ann", "public_key": PUBLIC_KEY})
    tokens = {
        "ann": api.post("tokens/", {"name": "script", "user": "ann", "expires_at": hence(days=9)}),
        "nova": api.post("tokens/", {"user": "nova"}),
        "read-only": api.post("tokens/", {"read_only": True}),
        "revoked": api.post("tokens/", {"user": "olga"}),
    }
    api.delete(f"tokens/{tokens['revoked']['id']}/")
    return {name: token["token"] for name, token in tokens.items()}


def _add_fleet(api, placement):
    shaped = {"MEMORY_MB": {"total": 65536, "reserved": 1024, "allocation_ratio": 1.5}, "DISK_GB": 500}
    for name in ("a", "b", "c"):
        api.host(name, 16, inventory=shaped, traits=["CUSTOM_FAST"], facts={"note": "ünï <b>", "cores": "8"})
    api.host("old", 4), api.host("vacant", 1)
    api.host("spare", 64, enabled=False, disabled_reason="A fan is broken")
    api.aggregate("east", ["a", "b", "c"], {"availability_zone": "east", "cpu_allocation_ratio": "2", "note": ODD_TEXT})
    api.aggregate("rack-1", ["a"], {"rack": "1", "disk": "ssd, nvme"})
    api.aggregate("rack-2", ["b", "c"], {"rack": "2"})
    api.aggregate("managed", [], {"availability_zone": "west"})
    for name in ("metal-1", "metal-2", "metal-3"):
        api.post("hosts/", {"name": name, "kind": "baremetal", "inventory": {"CUSTOM_GOLD": 1}})
    api.post("machines/metal-3/maintenance/", {"reason": "New disks"}, 200)
    api.post("flavors/", {"name": "small", "resources": {"VCPU": 1, "MEMORY_MB": 512}})
    api.post("flavors/", {"name": "fast", "resources": {"VCPU": 2}, "extra_specs": {"trait:CUSTOM_FAST": "required"}})
    image = {"url": "https://images.example/debian.qcow2", "sha256": "0" * 64, "properties": {"os_distro": "debian"}}
    api.post("images/", {"name": "debian", **image})

    shared = new_id()
    root = placement.provider("nova-1", aggregates=[shared], VCPU=2)
    device = placement.provider("nova-1-gpu", root, traits=["HW_GPU_API_VULKAN"], VGPU=4)
    pool = placement.provider("ceph", traits=["MISC_SHARES_VIA_AGGREGATE"], aggregates=[shared], DISK_GB=900)
    placement.claim(new_id(), {root: {"VCPU": 2}, device: {"VGPU": 1}, pool: {"DISK_GB": 20}})


def _add_work(site, ann):
    api = site.api
    ann.post("groups/", {"name": "apart", "project": "shop", "policy": "anti-affinity", "scope": "rack"})
    api.post("groups/", {"name": "close", "policy": "soft-affinity"})
    member = {"project": "shop", "flavor": "fast", "group": "apart"}
    ann.post("requests/bulk/", {"requests": [member | {"name": f"db-{n}"} for n in (1, 2)], "atomic": True})
    ann.request("db-3", **member)
    boot = {"image": "debian", "ssh_keys": [PUBLIC_KEY], "user_data": f"#cloud-config\n# {ODD_TEXT}\n"}
    ann.request("web", project="shop", flavor="small", zone="west", expires_at=hence(days=30), **boot)
    script = {"command": ["sleep", "600"], "environment": {"WHO": "ann"}}
    ann.request("box", project="shop", flavor="small", zone="west", kind="container", image="busybox:1", **script)
    for name in ("halted", "resized", "migrating", "leaving"):
        api.request(name, flavor="small", candidate_hosts=["node-0001"])
    for name in ("by-hand", "moved", "stayed", "failed", "deleted"):
        api.request(name, flavor="small", zone="east", group="close")
    api.request("drained", candidate_hosts=["old"]), api.request("drained-next", candidate_hosts=["old"])
    api.request("huge", 60), api.request("impatient", 999, wait=False)
    for name in ("on-metal", "was-on-metal"):
        api.request(name, kind="baremetal", resources={"CUSTOM_GOLD": 1})
    api.post(**RETRIED_CALL)

    lease = {"project": "shop", "flavor": "small", "zone": "east", "count": 2, "end": hence(days=2)}
    for name in ("course", "called-off"):
        ann.post("leases/", {"name": name, **lease})
    ann.delete("leases/called-off/")
    ann.request("student", project="shop", lease="course", resources={})
    api.post("leases/", {"name": "whole", "whole_hosts": True, "start": hence(days=40), "end": hence(days=41)})

    eventually(lambda: not api.all("requests/?status=REQUESTED_NEW"), 60)
    for name in ("web", "box", "halted", "resized", "migrating", "leaving"):
        site.wait_for(f"requests/{name}/", status="RUNNING")
    for name in ("by-hand", "moved", "stayed", "failed", "drained", "drained-next", "on-metal", "student"):
        api.report(name, "RUNNING")
    api.post("requests/failed/report/", {"status": "ERROR", "attempt": 1, "reason": "A disk broke"}, 200)
    for name in ("deleted", "was-on-metal"):
        api.delete(f"requests/{name}/", 202)
        api.report(name, "DELETED")
    api.post("requests/halted/power/", {"action": "stop"}, 202)
    site.wait_for("requests/halted/", status="STOPPED")


def _add_moves_and_plans(site):
    api = site.api
    for name, ending in (("moved", "confirm"), ("stayed", "revert")):
        api.post(f"moves/{api.post(f'requests/{name}/move/', {})['id']}/{ending}/", {}, 200)
    api.post("requests/by-hand/move/", {"resources": {"VCPU": 3}})
    resize = api.post("requests/resized/move/", {"resources": {"VCPU": 2}, "host": "node-0002"})
    api.post("plans/", {"kind": "rebalance"})
    drain = api.post("plans/", {"kind": "drain", "hosts": ["old"]})
    api.post(f"plans/{drain['id']}/apply/", {}, 200)
    studies = [
        api.post("studies/losses/", {"key": "rack"}, 202),
        api.post("studies/what-if/", {"add_requests": [{"flavor": "small", "count": 3}]}, 202),
    ]
    site.wait_for(f"moves/{resize['id']}/", status="AWAITING_CONFIRM")
    eventually(lambda: any(api.get(f"requests/{name}/")["move"] for name in ("drained", "drained-next")))
    eventually(lambda: all(api.get(f"studies/{study['id']}/")["answer"] for study in studies))


def _leave_work_for_the_agent(site):
    site.api.post("requests/migrating/move/", {"auto_confirm": True})
    site.api.delete("requests/leaving/", 202)
    site.api.request("undeployed", flavor="small", zone="west")
    site.wait_for("requests/undeployed/", status="SCHEDULED_DEPLOY")


def _leave_work_for_the_worker(api):
    api.request("queued", flavor="small", zone="east")
    api.post("leases/", {"name": "due", "flavor": "fast", "start": hence(seconds=2), "end": hence(days=1)})
    api.request("early", lease="due", resources={})


def readable_paths(api, placement):
    """Every list that the server's own schema names, and every route of each object in those lists."""
    routes = [path for path, methods in api.get("schema/")["paths"].items() if "get" in methods]
    routes = [path for path in routes if not any(part in path for part in NOT_STORED)]
    lists = [*(path for path in routes if "{" not in path), "/api/v1/requests/?status=DELETED"]
    yield from lists
    for listed in lists:
        for route in (path for path in routes if path.startswith(listed.partition("?")[0] + "{")):
            yield from (route.format(reference=quote(each["id"])) for each in api.all(listed))

    yield from ("resource_providers", "traits", "resource_classes")
    for provider in placement.get("resource_providers")["resource_providers"]:
        path = f"resource_providers/{provider['uuid']}"
        yield from (f"{path}/{part}" for part in ("inventories", "traits", "aggregates", "usages"))
        yield from (f"allocations/{each}" for each in placement.get(f"{path}/allocations")["allocations"])


def read(site, token, paths):
    """Path → the reply, if it was given. A list is whole, and keyed by id where it has ids."""
    api, replies = site.client(token), {}
    placement = Placement(site.client(token), token)
    for path in paths:
        reply = api.call("GET", path) if path.startswith("/api/") else placement.send("GET", path)
        if reply.status_code == 200:
            replies[path] = body = reply.json()
            if isinstance(body, dict) and body.keys() >= {"results", "next"}:
                rows = api.all(path) if body["next"] else body["results"]
                replies[path] = {row.get("id", index): row for index, row in enumerate(rows)}
    return replies
