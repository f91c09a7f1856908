"""A state machine that uses the REST API at random and checks the invariants after every step.

Subclass `LedgerMachine` to add rules, and pass the subclass to `run`.
"""

from collections import Counter

from django.db import transaction
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from scheduler.actions.scheduling import worker
from scheduler.engine import columns
from scheduler.engine.records import BUSY, GUESTS
from scheduler.models import Request
from scheduler.queries.accounting import invariants, snapshots

HOSTS = st.sampled_from(["h0", "h1", "h2", "h3"])
AGGREGATES = st.sampled_from(["a0", "a1", "a2"])
INVENTORIES = st.fixed_dictionaries(
    {"VCPU": st.integers(1, 8), "MEMORY_MB": st.sampled_from([2048, 8192, {"total": 4096, "reserved": 1024}])}
)
METADATA = {
    "availability_zone": ["east", "west"],
    "cpu_allocation_ratio": ["0.5", "2", "10"],
    "rack": ["r1", "r2", "r1, r2"],
    "disk": ["ssd", "hdd, nvme"],
    "filter_tenant_id": ["shop", "admin"],
    "max_instances_per_host": ["1", "2"],
    "placement_policy": ["pack"],
}
METADATA_EDITS = st.sampled_from([{key: value} for key, values in METADATA.items() for value in [*values, None]])
SIZES = st.fixed_dictionaries({"VCPU": st.integers(1, 4), "MEMORY_MB": st.sampled_from([512, 2048])})
WISHES = st.sampled_from(
    [
        *[{}] * 4,
        {"zone": "east"},
        {"zone": "default"},
        {"group": "apart"},
        {"group": "together"},
        {"extra_specs": {"disk": "<or> ssd <or> nvme"}},
        {"wait": False},
    ]
)
PICK = st.integers(0, 50)


def contents(snapshot):
    """A snapshot as plain values, without its slot numbers."""
    topology, names = snapshot.topology, ["VCPU", "MEMORY_MB", GUESTS, BUSY]
    per_provider = {
        provider_id: (
            topology.at(slot),
            [(int(snapshot.used(name)[slot]), int(snapshot.free(name)[slot])) for name in names],
            topology.column(columns.zone).values[topology.column(columns.zone).codes[slot]],
            topology.metadata(topology.at(slot)),
        )
        for provider_id, slot in sorted(topology.slots.items(), key=lambda item: item[1])
    }
    return list(per_provider.items()), topology.aggregates, snapshot.groups, snapshot.members


class LedgerMachine(RuleBasedStateMachine):
    admin = tenant = None
    seen = Counter()
    """What the runs reached, so that a test can tell that they reached something."""

    def __init__(self):
        super().__init__()
        self.undo = transaction.atomic()
        self.undo.__enter__()
        self.other_process = snapshots.load()
        self.overrun = {}

    def teardown(self):
        transaction.set_rollback(True)
        self.undo.__exit__(None, None, None)

    def attempt(self, method, path, body=None, by=None):
        """Any answer will do but a crash, and a refusal must change nothing."""
        revision = snapshots.head().revision
        response = (by or self.admin).call(method, path, body)
        assert response.status_code < 500
        assert response.status_code < 400 or snapshots.head().revision == revision
        self.seen[response.json()["code"] if response.status_code >= 400 else "accepted"] += 1
        return response

    def some_request(self, pick, **filters):
        found = list(Request.objects.filter(**filters).order_by("sequence"))
        return found[pick % len(found)] if found else None

    @initialize(inventories=st.lists(INVENTORIES, min_size=3, max_size=3))
    def set_up(self, inventories):
        for number, inventory in enumerate(inventories):
            self.admin.post("hosts/", {"name": f"h{number}", "inventory": inventory})
        self.admin.aggregate("a0", ["h0"], {"availability_zone": "east", "rack": "r1"})
        self.admin.aggregate("a1", ["h0", "h1"], {"disk": "ssd"})
        self.admin.patch("projects/shop/", {"quota": {"VCPU": 12}})
        for api in (self.admin, self.tenant):
            api.post("groups/", {"name": "apart", "policy": "anti-affinity"})
            api.post("groups/", {"name": "together", "policy": "affinity", "scope": "rack"})

    @rule(size=SIZES, wish=WISHES, count=st.integers(1, 3), atomic=st.booleans(), as_tenant=st.booleans())
    def submit(self, size, wish, count, atomic, as_tenant):
        body = {"requests": [{"resources": size, **wish}] * count, "atomic": atomic}
        self.attempt("POST", "requests/bulk/", body, self.tenant if as_tenant else None)

    @rule(size=SIZES, wish=WISHES)
    def submit_and_schedule(self, size, wish):
        self.attempt("POST", "requests/", {"resources": size, **wish})
        self.schedule()

    @rule()
    def schedule(self):
        worker.schedule_pending()
        self.seen.update(Request.objects.values_list("status", flat=True))
        self.after_scheduling()

    def after_scheduling(self):
        assert not Request.objects.filter(status="REQUESTED_NEW").exists()

    @rule(pick=PICK, force=st.booleans())
    def delete_request(self, pick, force):
        if request := self.some_request(pick):
            self.attempt("DELETE", f"requests/{request.id}/?force={force}")

    @rule(pick=PICK, change=st.one_of(WISHES, st.fixed_dictionaries({"resources": SIZES})))
    def edit_request(self, pick, change):
        if request := self.some_request(pick):
            self.attempt("PATCH", f"requests/{request.id}/", change)

    @rule(
        pick=PICK, status=st.sampled_from(["DEPLOYING", "RUNNING", "STOPPED", "ERROR", "DELETED"]), late=st.booleans()
    )
    def report(self, pick, status, late):
        if request := self.some_request(pick, scheduled_at__isnull=False):
            self.attempt(
                "POST", f"requests/{request.id}/report/", {"status": status, "attempt": request.attempt - late}
            )
            after = Request.objects.get(id=request.id)
            assert not (late or request.status == "DELETED") or after.revision == request.revision

    @rule(host=HOSTS, inventory=INVENTORIES, enabled=st.sampled_from([True, True, False]))
    def put_host(self, host, inventory, enabled):
        fields = {"inventory": inventory, "enabled": enabled}
        if self.attempt("PATCH", f"hosts/{host}/", fields).status_code == 404:
            self.attempt("POST", "hosts/", {"name": host, **fields})

    @rule(path=st.one_of(HOSTS.map("hosts/{}/".format), AGGREGATES.map("aggregates/{}/".format)))
    def delete_host_or_aggregate(self, path):
        self.attempt("DELETE", path)

    @rule(aggregate=AGGREGATES, metadata=METADATA_EDITS, dry_run=st.sampled_from([False, False, True]))
    def put_metadata(self, aggregate, metadata, dry_run):
        if (
            self.attempt("PATCH", f"aggregates/{aggregate}/?dry_run={dry_run}", {"metadata": metadata}).status_code
            == 404
        ):
            self.attempt("POST", "aggregates/", {"name": aggregate, "metadata": metadata})

    @rule(aggregate=AGGREGATES, host=HOSTS, verb=st.sampled_from(["add", "remove"]))
    def change_membership(self, aggregate, host, verb):
        self.attempt("POST", f"aggregates/{aggregate}/hosts/", {verb: [host]})

    @rule()
    def another_process_catches_up(self):
        ours = snapshots.remembered()
        self.other_process = snapshots.advance(self.other_process, snapshots.head().stamp)
        snapshots.publish(ours)
        assert contents(self.other_process) == contents(snapshots.load())

    @invariant()
    def the_ledger_is_sound(self):
        assert invariants.breaches() == []
        loaded = snapshots.load()
        assert contents(snapshots.current()) == contents(loaded)
        use = {
            (provider_id, name): (int(loaded.used(name)[slot]), loaded.unclaimed(name)[slot] < 0)
            for provider_id, slot in loaded.topology.slots.items()
            for name in ("VCPU", "MEMORY_MB")
        }
        for inventory, (used, over) in use.items():
            assert not over or used <= self.overrun.get(inventory, (0,))[0], "a claim went past capacity"
        self.overrun = use


def run(machine, admin, tenant, examples=12, steps=40):
    machine.admin, machine.tenant, machine.seen = admin, tenant, Counter()
    # Shrinking a failure would take minutes; the steps that led to it are printed as they are.
    limits = settings(max_examples=examples, stateful_step_count=steps, phases=[Phase.generate])
    run_state_machine_as_test(machine, settings=limits)
    return machine.seen
