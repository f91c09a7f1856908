"""The ledger's state machine, with leases, expiring requests, a Placement client and a clock that it moves itself."""

from datetime import datetime
from uuid import uuid4

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from scheduler.actions.workloads import deadlines
from scheduler.models import Consumer, Lease, Provider, Request
from scheduler.queries.accounting import snapshots
from tests.accounting.machine import HOSTS, INVENTORIES, PICK, SIZES, LedgerMachine, run
from tests.leases import future
from tests.leases.clock import Clock, at
from tests.placement.clients import Placement, holding

HOURS = st.sampled_from([0.5, 1, 2, 3])
COUNTS = st.integers(1, 3)
WHAT = st.one_of(
    *[st.fixed_dictionaries({"resources": SIZES})] * 3,
    st.just({"whole_hosts": True}),
    st.fixed_dictionaries({"resources": SIZES, "extra_specs": st.just({"disk": "ssd"})}),
)


def calendar_of(snapshot):
    calendar = snapshot.calendar
    return calendar.bookings, calendar.booked, calendar.backed, calendar.drawn, calendar.endings, calendar.leases_on


class LeaseMachine(LedgerMachine):
    # The plain machine covers these. Here they would crowd out the rules for leases.
    submit = edit_request = change_membership = None

    def __init__(self):
        self.clock = Clock().__enter__()
        super().__init__()
        self.placement = Placement.in_process(self.admin.token)

    def teardown(self):
        super().teardown()
        self.clock.__exit__()

    @initialize(inventories=st.lists(INVENTORIES, min_size=3, max_size=3))
    def set_up(self, inventories):
        """Each run starts in the thick of it: one lease has guests, and another follows it on the same host."""
        super().set_up(inventories)
        self.admin.host("h3", cpus=6, memory_mb=8192)
        self.admin.aggregate("a2", ["h3"], {"disk": "nvme"})
        size = {"resources": {"VCPU": 2, "MEMORY_MB": 512}, "extra_specs": {"disk": "nvme"}}
        for name, start, end in [("first", 0, 0.5), ("second", 0.5, 3)]:
            window = {"start": self.hence(start), "end": self.hence(end)}
            self.admin.post("leases/", {"name": name, "count": 3, **size, **window})
            self.admin.post("requests/bulk/", {"requests": [{"lease": name}] * 2})
        self.schedule()
        self.book({"whole_hosts": True}, count=4, wait=0, length=1, as_tenant=False)
        self.admin.delete(f"leases/{Lease.objects.get(whole_hosts=True).id}/")

    def hence(self, hours):
        return at(self.clock.hours + hours)

    def some_lease(self, pick):
        found = list(Lease.objects.filter(status__in=["PENDING", "ACTIVE"]).order_by("sequence"))
        return found[pick % len(found)] if found else None

    def attempt(self, method, path, body=None, by=None):
        """Only a change to the fleet, or time, may cost a lease anything."""
        sound = set(Lease.objects.filter(degraded=False).values_list("id", flat=True))
        response = super().attempt(method, path, body, by)
        if not path.startswith(("hosts/", "aggregates/")):
            assert not Lease.objects.filter(id__in=sound, degraded=True).exists()
        return response

    @rule(what=WHAT, count=COUNTS, wait=st.sampled_from([0, 0, 0.5, 1, 2]), length=HOURS, as_tenant=st.booleans())
    def book(self, what, count, wait, length, as_tenant):
        body = {**what, "count": count, "start": self.hence(wait), "end": self.hence(wait + length)}
        foreseen = self.admin.post("leases/availability/", body | {"project": "shop" if as_tenant else "admin"}, 200)
        by = self.tenant if as_tenant else None
        reply = self.attempt("POST", "leases/", body, by).json()
        assert ("id" in reply) == (foreseen["fits"] and not foreseen["quota_problem"])
        assert not reply.get("degraded")
        if start := reply.get("earliest_start"):
            hours = (datetime.fromisoformat(start) - datetime.fromisoformat(at(0))).total_seconds() / 3600
            later = self.attempt("POST", "leases/", body | {"start": start, "end": at(hours + length)}, by).json()
            assert "id" in later or later["code"] == "quota_exceeded"
            self.seen["earliest_start"] += 1

    @rule(pick=PICK, field=st.sampled_from(["end", "end", "start", "count"]), hours=HOURS, count=COUNTS)
    def edit_lease(self, pick, field, hours, count):
        if lease := self.some_lease(pick):
            change = {field: count if field == "count" else self.hence(hours)}
            reply = self.attempt("PATCH", f"leases/{lease.id}/", change).json()
            if reply.get("latest_end"):
                assert self.attempt("PATCH", f"leases/{lease.id}/", {"end": reply["latest_end"]}).status_code == 200

    @rule(pick=PICK)
    def cancel_lease(self, pick):
        if pick % 3 == 0 and (lease := self.some_lease(pick)):
            self.attempt("DELETE", f"leases/{lease.id}/")

    @rule(pick=PICK, count=COUNTS, size=st.one_of(st.none(), st.none(), SIZES))
    def draw(self, pick, count, size):
        if lease := self.some_lease(pick):
            body = {"project": lease.project.name, "lease": str(lease.id), "resources": size or {}}
            self.attempt("POST", "requests/bulk/", {"requests": [body] * count})
            self.schedule()

    @rule(size=SIZES, hours=HOURS)
    def submit_expiring(self, size, hours):
        self.attempt("POST", "requests/", {"resources": size, "expires_at": self.hence(hours)})
        self.schedule()

    @rule(pick=PICK, hours=st.one_of(st.none(), HOURS))
    def change_expiry(self, pick, hours):
        if request := self.some_request(pick, host__isnull=False):
            self.attempt("PATCH", f"requests/{request.id}/", {"expires_at": hours and self.hence(hours)})

    @rule(pick=PICK, ending=st.sampled_from(["confirm", "confirm", "revert", None]))
    def move(self, pick, ending):
        if request := self.some_request(pick, host__isnull=False):
            reply = self.attempt("POST", f"requests/{request.id}/move/", {}).json()
            if "id" in reply and ending:
                assert self.attempt("POST", f"moves/{reply['id']}/{ending}/").status_code == 200

    @rule(host=HOSTS, size=SIZES)
    def claim_from_outside(self, host, size):
        if row := Provider.objects.filter(name=host).first():
            offered = {str(row.id): size} in self.placement.candidates(
                "resources=" + ",".join(f"{name}:{amount}" for name, amount in size.items())
            )
            granted = self.placement.send("PUT", f"allocations/{uuid4()}", holding({str(row.id): size})).status_code
            assert granted == (204 if offered else 409)

    @rule(hours=st.sampled_from([0.25, 0.5, 1]), worker=st.sampled_from([True, True, False]), obeyed=st.booleans())
    def let_time_pass(self, hours, worker, obeyed):
        """The worker may be stopped, and hosts may ignore the order to delete."""
        self.clock.hours += hours
        if worker:
            deadlines.delete_expired()
            self.schedule()
        for request in Request.objects.filter(status="REQUESTED_DELETE") if obeyed else ():
            self.attempt("POST", f"requests/{request.id}/report/", {"status": "DELETED", "attempt": request.attempt})

    def after_scheduling(self):
        """A sound lease that has started gives each instance that it promised."""
        super().after_scheduling()
        for lease in Lease.objects.filter(status="ACTIVE", degraded=False, whole_hosts=False):
            holders = Consumer.objects.filter(lease=lease).count()
            plain = {"resources": lease.resources, "extra_specs": lease.extra_specs, "zone": None, "group": None}
            every = list(lease.requests.exclude(status="DELETED").values(*plain, "status"))
            if all(each.items() >= plain.items() for each in every) and holders < lease.count:
                assert not any(each["status"] == "WAITING" for each in every)
            self.seen["drawn"] += holders
        self.seen.update(f"lease {status}" for status in Lease.objects.values_list("status", flat=True))
        # Hypothesis leaves some rules out of each run, so time must pass without its own rule too.
        self.clock.hours += 0.25

    @invariant()
    def placement_sees_the_peak_and_only_a_degraded_lease_passes_capacity(self):
        hosts, (claims, leases) = self.admin.all("hosts/"), future.stored()
        peaks = future.peaks(claims, leases, {host["id"]: host["capacity"] for host in hosts})
        short = {slot["host"] for lease in leases for slot in lease.slots if slot["short"]}
        self.seen["degraded"] += bool(short)
        for host in hosts:
            assert self.placement.usages(host["id"]) == {name: peaks[host["id"], name] for name in host["capacity"]}
            for name, capacity in host["capacity"].items():
                assert peaks[host["id"], name] <= max(capacity, host["used"][name]) or host["id"] in short

    @invariant()
    def every_process_has_the_same_calendar(self):
        assert calendar_of(snapshots.current()) == calendar_of(snapshots.load())

    @rule()
    def another_process_catches_up(self):
        super().another_process_catches_up()
        assert calendar_of(self.other_process) == calendar_of(snapshots.load())


@pytest.mark.both_databases
def test_random_use_with_leases_never_passes_capacity_at_any_time(admin, tenant):
    seen = run(LeaseMachine, admin, tenant, examples=4, steps=30)
    reached = {name for name, count in seen.items() if count}
    assert {"lease ENDED", "drawn", "degraded", "earliest_start", "no_room_for_lease"} <= reached
