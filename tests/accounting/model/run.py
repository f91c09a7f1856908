import random
from datetime import timedelta
from uuid import UUID

from scheduler import tasks
from scheduler.models import Lease, Request
from scheduler.queries.accounting import snapshots, usage
from tests.accounting.model.agents import WatchedAgent
from tests.agent.stepped import Clock, Fleet
from tests.leases.clock import MIDNIGHT
from tests.placement.clients import Placement

UNMANAGED, MANAGED = ["h0", "h1", "h2"], ["m0", "m1", "m2"]
POOL_GB = 80
EVENTS, CHECKS = {}, []


def event(weight):
    def register(function):
        EVENTS[function] = weight
        return function

    return register


def check(function):
    CHECKS.append(function)
    return function


class Run:
    def __init__(self, seed, admin, tenant, folder, monkeypatch):
        self.chance, self.admin, self.tenant = random.Random(seed), admin, tenant
        # New ids come from here, and some orders depend on them.
        monkeypatch.setattr("os.urandom", random.Random(seed).randbytes)
        # It is real time, and would make a run depend on the machine's speed.
        monkeypatch.setattr("scheduler.agent.pools.RETRY_SECONDS", 0)
        self.clock = Clock(monkeypatch)
        self.clock.now = MIDNIGHT
        self.placement = Placement.in_process(admin.token)
        self.fleet = Fleet(admin, tasks.schedule_pending, folder)
        self.other_process = snapshots.load()
        self.log, self.reached, self.remembered, self.checked = [], set(), {}, None
        self._set_up()

    def _set_up(self):
        """A run starts in the thick of it: guests everywhere, a lease in use, and another that follows it."""
        admin = self.admin
        for name in UNMANAGED:
            admin.host(name, self.chance.choice([6, 8, 12]))
        self.agents = {name: WatchedAgent(self.fleet.add(name, 10)) for name in MANAGED}
        admin.aggregate("a0", ["h0", "m0"], {"availability_zone": "east", "rack": "r1"})
        admin.aggregate("a1", ["h0", "h1", "m1"], {"disk": "ssd"})
        admin.aggregate("a2", ["h1", "h2"], {"rack": "r2"})
        admin.aggregate("mounted", ["h1", "h2", *MANAGED], {})
        admin.post("pools/", {"name": "nfs", "capacity_gb": POOL_GB, "aggregate": "mounted", "path": "/mnt/nfs"})
        admin.patch("projects/shop/", {"quota": {"VCPU": 16}, "max_priority": 1})
        for api in (admin, self.tenant):
            api.post("groups/", {"name": "apart", "policy": "anti-affinity"})
            api.post("groups/", {"name": "together", "policy": "affinity", "scope": "rack"})
        for name in [*UNMANAGED, *MANAGED]:
            project = self.chance.choice(["admin", "shop"])
            admin.request(f"on-{name}", resources=self.size(1), project=project, candidate_hosts=[name])
        for name, start, end in [("first", 0, 10), ("second", 10, 60)]:
            window = {"start": self.hence(start), "end": self.hence(end)}
            self.tenant.post("leases/", {"name": name, "count": 3, "resources": self.size(2), **window})
            self.tenant.post("requests/bulk/", {"requests": [{"lease": name}] * 2})
        self.fleet.settle()
        self.check()

    def play(self, steps):
        for happening in self.chance.choices(list(EVENTS), list(EVENTS.values()), k=steps):
            self.log.append(happening.__name__)
            happening(self)
            self.check()

    def check(self):
        if self.checked != (state := [snapshots.head().revision, *(each.guests() for each in self.agents.values())]):
            self.checked = state
            for each in CHECKS:
                each(self)

    def attempt(self, method, path, body=None, by=None):
        """Any answer will do but a crash. A refusal changes nothing, and only the fleet may cost a lease anything."""
        revision, sound = snapshots.head().revision, list(Lease.objects.filter(degraded=False).values_list("id"))
        response = (by or self.admin).call(method, path, body)
        reply = response.json() if response.content else {}
        self.log.append(
            f"    {method} {path} {body or ''} -> {response.status_code} {reply.get('detail') or reply.get('id', '')}"
        )
        assert response.status_code < 500
        assert (response.status_code < 400 and "dry_run=True" not in path) or snapshots.head().revision == revision
        if not path.startswith(("hosts/", "aggregates/", "plans/")):
            assert not Lease.objects.filter(id__in=[id for (id,) in sound], degraded=True).exists()
        self.note(reply.get("code"), when=response.status_code >= 400)
        return reply

    def note(self, state, when=True):
        if when:
            self.reached.add(state)

    def changed(self, name, now):
        """What was remembered under this name the last time, and is replaced by `now`."""
        before, self.remembered[name] = self.remembered.get(name, now), now
        return before

    def often(self, share):
        return self.chance.random() < share

    def some(self, rows):
        found = list(rows.order_by("sequence"))
        return self.chance.choice(found) if found else None

    def some_request(self, **filters):
        return self.some(Request.objects.exclude(status="DELETED").filter(**filters))

    def someone(self):
        return self.chance.choice([self.admin, self.tenant])

    def size(self, cpus=None):
        return {"VCPU": cpus or self.chance.randint(1, 4), "MEMORY_MB": self.chance.choice([512, 2048])}

    def hence(self, minutes):
        return (self.clock.now + timedelta(minutes=minutes)).isoformat()

    def disabled_hosts(self):
        topology = snapshots.current().topology
        return [UUID(id) for id in usage.ids_of(topology, usage.disabled(topology))]

    def living_agents(self):
        return [agent for agent in self.agents.values() if agent.alive]
