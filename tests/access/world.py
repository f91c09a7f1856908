"""A small installation in which every name says whose it is, so that a leak shows as a word in a reply."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from tests.clients import PUBLIC_KEY
from tests.parts import eventually

PASSWORD = "a-password-for-tests"
AGENT_CREDENTIAL = "moorage_host_" + "a" * 43
# Each host's vCPUs and memory, so that no capacity, free amount or total can turn up by chance.
HOST_SIZE = 731_170
FLEET_FIGURE = r"(?<![\w.-])(731,?1|1,?462,?3|2,?193,?[45])\d\d(?!\w)"
UNKNOWN_GUEST = "11111111-0000-4000-8000-000000000000"
AGENT_REPORT = {"inventory": {"DISK_GB": {"total": 100}}, "abilities": {"vm": {"driver": "none", "actions": []}}}
TOMORROW = (datetime.now(UTC) + timedelta(days=1)).replace(microsecond=0).isoformat()
USERS = {
    "operator": {"name": "zzfleet-operator", "role": "operator"},
    "service": {"name": "zzfleet-service", "role": "service"},
    "manager": {"name": "zzshop-manager", "projects": {"zzshop": "manager"}},
    "member": {"name": "zzshop-member", "projects": {"zzshop": "member"}},
    "reader": {"name": "zzshop-reader", "projects": {"zzshop": "reader"}},
    "outsider": {"name": "zzother-member", "projects": {"zzother": "member"}},
}
_HIDDEN_FROM = {
    "manager": ("zzfleet", "zzother"),
    "member": ("zzfleet", "zzother"),
    "reader": ("zzfleet", "zzother"),
    "outsider": ("zzfleet", "zzshop"),
    "agent": ("zzfleet-1", "zzfleet-2", "zzshop", "zzother"),
    "anonymous": ("zzfleet", "zzshop", "zzother"),
}


@dataclass
class World:
    ids: dict = field(default_factory=dict)
    """By placeholder. Those of tenants' objects are the shop's."""
    names: dict = field(default_factory=dict)
    """By id."""
    tokens: dict = field(default_factory=dict)
    """By role."""

    def keep(self, placeholder, made, name=None):
        self.ids[placeholder], self.names[made["id"]] = made["id"], name or made["name"]
        return made

    def leaks(self, role, reply, sent=""):
        """What the reply tells that this role must not know. Repeating what the caller sent tells nothing."""
        if role not in _HIDDEN_FROM:
            return []
        owners = _HIDDEN_FROM[role]
        ids = [id for id, name in self.names.items() if name.startswith(owners)]
        pattern = "|".join([*(rf"{owner}[\w-]*" for owner in owners), *ids, FLEET_FIGURE])
        return sorted({match[0] for match in re.finditer(pattern, reply, re.IGNORECASE) if match[0] not in sent})


def build(admin, schedule=None):
    """`admin` is a REST client. Without a running worker, `schedule` does its work."""
    world = World(tokens={"admin": admin.token, "agent": AGENT_CREDENTIAL})
    world.tokens["read-only admin"] = admin.post("tokens/", {"name": "zzfleet-token", "read_only": True})["token"]
    _add_fleet(admin, world)
    # The shop comes last, so that its objects keep the placeholders.
    for project in ("zzother", "zzshop"):
        world.keep("project", admin.post("projects/", {"name": project, "quota": {"requests": 50}}))
        _add_work(admin, world, project, schedule or (lambda: None))
    if schedule:
        _add_failover(admin, world)
    world.keep("plan", admin.post("plans/", {"kind": "rebalance"}), "zzfleet-plan")
    maintenance = {"kind": "maintenance", "aggregate": "zzfleet-aggregate"}
    world.keep("maintenance", admin.post("plans/", maintenance), "zzfleet-maintenance")
    world.keep("study", admin.post("studies/losses/", {}, 202), "zzfleet-study")
    for role in ("operator", "service", "outsider", "reader", "manager", "member"):
        name = world.keep("user", admin.post("users/", USERS[role] | {"password": PASSWORD}))["name"]
        world.tokens[role] = world.keep("token", admin.post("tokens/", {"name": name, "user": name}))["token"]
        world.keep("ssh_key", admin.post("ssh-keys/", {"name": name, "user": name, "public_key": PUBLIC_KEY}))
    _add_team_work(admin, world)
    return world


def _add_team_work(admin, world):
    """The member asks, so that both the manager and the admin may approve."""
    member = {"Authorization": f"Bearer {world.tokens['member']}"}
    admin.patch("projects/zzshop/", {"approval_above": {"MEMORY_MB": 6_000_000, "leased_hosts": 0}})
    large = {"name": "zzshop-large", "resources": {"MEMORY_MB": 6_000_001}, "expires_at": TOMORROW}
    world.keep("large", admin.post("requests/", large, headers=member))
    world.keep("approval", admin.get("approvals/zzshop-large/"))
    whole = {"name": "zzshop-whole", "whole_hosts": True, "kind": "baremetal", "end": TOMORROW}
    world.keep("large_lease", admin.post("leases/", whole, headers=member))
    world.keep("asked_quota", admin.post("approvals/", {"quota": {"requests": 60}}, headers=member))
    for project in ("zzother", "zzshop"):
        hook = {"name": f"{project}-hook", "project": project, "url": "https://hooks.invalid/", "enabled": False}
        world.keep("webhook", admin.post("webhooks/", hook))


def _add_fleet(admin, world):
    for name in ("zzfleet-2", "zzfleet-1"):
        world.keep("host", admin.host(name, HOST_SIZE, HOST_SIZE, facts={"serial": "zzfleet-serial"}))
    welcome = admin.post(
        "agent/enrol/", {"name": "zzfleet-3", "credential": AGENT_CREDENTIAL, "report": AGENT_REPORT}, 200
    )
    world.keep("managed_host", {"id": welcome["host"], "name": welcome["name"]})
    stranger = {"id": UNKNOWN_GUEST, "attempt": 1, "name": "stranger", "resources": {"DISK_GB": 1}}
    holdings = {"guests": [stranger], "last_seen": {"revision": 0}}
    admin.post("agent/sync/", holdings, 200, {"Authorization": f"Bearer {AGENT_CREDENTIAL}"})
    world.ids["unknown_guest"] = UNKNOWN_GUEST
    machine = {"name": "zzfleet-machine", "kind": "baremetal", "inventory": {"CUSTOM_GOLD": 1}}
    world.keep("machine", admin.post("hosts/", machine))
    metadata = {"availability_zone": "east", "rack": "zzfleet-rack"}
    world.keep("aggregate", admin.aggregate("zzfleet-aggregate", ["zzfleet-1", "zzfleet-2"], metadata))
    lan = {"name": "lan", "kind": "bridge", "cidr": "192.0.2.0/24", "bridge": "zzfleet-br"}
    admin.post("networks/", lan | {"aggregate": "zzfleet-aggregate"})
    pool = {"name": "nfs", "capacity_gb": HOST_SIZE, "aggregate": "zzfleet-aggregate", "path": "/zzfleet-path"}
    world.keep("pool", admin.post("pools/", pool))
    world.keep("join_token", admin.post("join-tokens/", {"name": "zzfleet-join"}))
    world.keep("flavor", admin.post("flavors/", {"name": "small", "resources": {"VCPU": 1}}))
    private = {"name": "zzfleet-flavor", "resources": {"VCPU": 1}, "extra_specs": {"a:b": "c"}, "public": False}
    world.keep("private_flavor", admin.post("flavors/", private))
    world.keep("pci_alias", admin.post("pci-aliases/", {"name": "gpu", "resource_class": "PGPU"}))
    world.keep("image", admin.post("images/", {"name": "debian", "url": "https://zzfleet.example/debian.qcow2"}))


def _add_failover(admin, world):
    """In this process only, since no call makes one."""
    from scheduler.models import Agent, Failover, Fencing
    from scheduler.power import fence_agents

    fence_agents.simulated.setdefault("fence_simulated", lambda *_: "on")
    enrolment = {"name": "zzfleet-dead", "credential": "moorage_host_" + "d" * 43, "report": AGENT_REPORT}
    host = world.ids["dead_host"] = admin.post("agent/enrol/", enrolment, 200)["host"]
    admin.delete(f"hosts/{host}/agent/")
    method = {"agent": "fence_simulated", "options": {"plug": "zzfleet-plug"}}
    admin.checked("PUT", f"hosts/{host}/fencing/", method, 200, None)
    agent = Agent.objects.get(host=host)
    Fencing.objects.update(test_asked_at=None, tested_at=agent.heard_at)
    times = dict.fromkeys(["silent_since", "created_at", "due_at"], agent.heard_at)
    failover = Failover.objects.create(host_id=host, name="zzfleet-dead", sequence=1, status="HELD", **times)
    world.keep("failover", {"id": str(failover.id), "name": failover.name})


def _add_work(admin, world, project, schedule):
    group = {"name": f"{project}-group", "project": project, "policy": "anti-affinity", "scope": "rack"}
    world.keep("group", admin.post("groups/", group))
    network = {"name": f"{project}-network", "project": project, "kind": "overlay", "cidr": "10.0.0.0/24"}
    world.keep("network", admin.post("networks/", network | {"name": f"{project}-unused-network"}))
    admin.post("networks/", network)
    world.keep("volume", admin.post("volumes/", {"name": f"{project}-volume", "project": project, "size_gb": 1}))
    for placeholder, fields in {
        "request": {"flavor": "small", "group": group["name"], "image": "debian", "zone": "east"},
        "moving": {"flavor": "small", "candidate_hosts": ["zzfleet-1"]},
        "failed": {"flavor": "small", "networks": [network["name"], "lan"]},
        "waiting": {"resources": {"VCPU": 5_000_000}},
        "kept_apart": {"flavor": "small", "group": group["name"]},
    }.items():
        world.keep(placeholder, admin.request(f"{project}-{placeholder}", project=project, **fields))
    schedule()
    eventually(lambda: not admin.all("requests/?status=REQUESTED_NEW"))
    for placeholder in ("request", "moving", "failed"):
        admin.report(world.ids[placeholder], "RUNNING")
    error = {"status": "ERROR", "attempt": 1, "reason": "zzfleet-1 lost a disk"}
    admin.post(f"requests/{world.ids['failed']}/report/", error, 200)
    lease = {"name": f"{project}-lease", "project": project, "flavor": "small", "end": TOMORROW}
    world.keep("lease", admin.post("leases/", lease))
    world.keep("move", admin.post(f"requests/{world.ids['moving']}/move/", {}), f"{project}-move")
