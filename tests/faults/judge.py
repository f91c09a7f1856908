"""Compares the clients' record with what the server holds at the end. Each function yields what is wrong."""

from collections import Counter
from dataclasses import dataclass

from tests.faults.record import HOST_CPUS, QUOTA_CPUS

LIVE_BUT_UNSTARTED = {"REQUESTED_NEW", "WAITING", "SCHEDULED_DEPLOY"}


@dataclass
class Ending:
    requests: list[dict]
    claims: list[dict]
    events: list[dict]
    audit: str
    """What `moorage audit` found."""


@dataclass
class GuestEnding:
    requests: list[dict]
    claims: list[dict]
    guests: dict[tuple[str, str], tuple[int, bool]]
    """What the hosts really have: (id, host) → vCPUs, and whether it runs."""
    audit: str


def guest_findings(record, witnessed, ending):
    return [*witnessed, *record.surprises, *ledger_matches_hosts(ending), *ending.audit.splitlines()]


def ledger_matches_hosts(ending):
    """A request in error may have no guest, since its guest was deleted after the backup that brought it back."""
    placed = [each for each in ending.requests if each["host"]]
    recorded = {(each["id"], each["host"]): each for each in placed}
    yield from (f"Not in the ledger: {id} on {host}." for id, host in ending.guests.keys() - recorded.keys())
    for key, request in recorded.items():
        status, found = request["status"], ending.guests.get(key)
        runs = {"RUNNING": True, "STOPPED": False}.get(status)
        if found != (None if status == "ERROR" else (request["resources"]["VCPU"], runs)):
            yield f"Not on its host as recorded: {key} is {status} with {request['resources']}, and there is {found}."
    expected = Counter((each["id"], each["host"], each["resources"]["VCPU"]) for each in placed)
    held = Counter((claim["consumer"], claim["provider"], claim["amount"]) for claim in ending.claims)
    yield from (f"Claim missing: {claim}." for claim in expected - held)
    yield from (f"Claim left over: {claim}." for claim in held - expected)


def findings(record, ending):
    checks = (writes_are_kept, claims_match, limits_held, placed_once, nothing_is_left_pending, readers_missed_nothing)
    found = [finding for check in checks for finding in check(record, ending)]
    return [*record.surprises, *found, *ending.audit.splitlines()]


def writes_are_kept(record, ending):
    stored = {request["id"]: request for request in ending.requests}
    for guest in (guest for guest in record.guests if guest.charge):
        if not (request := stored.pop(guest.id, None)):
            yield f"Lost: {guest.name} was acknowledged and is not there."
            continue
        expected = {"DELETED"} if guest.deleted else {"RUNNING"} if guest.running else LIVE_BUT_UNSTARTED
        if request["status"] not in expected:
            yield f"Lost: {guest.name} is {request['status']}, not {' or '.join(sorted(expected))}."
        if guest.hold and not guest.deleted and request["host"] != guest.hold.place:
            yield f"Lost: {guest.name} is on {request['host']}, not {guest.hold.place}."
    for request in stored.values():
        yield f"Unasked: {request['name']} is stored, but was refused or stored twice."


def claims_match(record, ending):
    hosts = {request["id"]: request["host"] for request in ending.requests}
    live = [guest for guest in record.guests if not guest.deleted]
    expected = Counter((each.id, each.hold.place if each.hold else hosts.get(each.id), each.cpus) for each in live)
    held = Counter((claim["consumer"], claim["provider"], claim["amount"]) for claim in ending.claims)
    yield from (f"Claim missing: {claim}." for claim in expected - held if claim[1])
    yield from (f"Claim left over: {claim}." for claim in held - expected)


def limits_held(record, ending):
    """At every moment of the round, and not only at its end."""
    charges = [guest.charge for guest in record.guests if guest.charge]
    for what, spans, limit in (("capacity", record.holds, HOST_CPUS), ("quota", charges, QUOTA_CPUS)):
        steps = [(span.start, span.cpus, span.place) for span in spans]
        steps += [(span.end, -span.cpus, span.place) for span in spans]
        now, peak = Counter(), Counter()
        for _, cpus, place in sorted(steps):
            now[place] += cpus
            peak[place] = max(peak[place], now[place])
        yield from (f"Over {what}: {place} held {cpus} of {limit}." for place, cpus in peak.items() if cpus > limit)
    used = Counter()
    for claim in ending.claims:
        used[claim["provider"]] += claim["amount"]
    yield from (f"Over capacity: {host} ends with {cpus}." for host, cpus in used.items() if cpus > HOST_CPUS)


def placed_once(record, ending):
    changes = (event for event in ending.events if event["key"].startswith("request/") and event["type"] == "status")
    placed = Counter(event["key"] for event in changes if event["data"]["status"] == "SCHEDULED_DEPLOY")
    yield from (f"Placed twice: {key}." for key, times in placed.items() if times > 1)


def nothing_is_left_pending(record, ending):
    for request in ending.requests:
        if request["status"] in ("REQUESTED_NEW", "WAITING"):
            yield f"Never scheduled: {request['name']} is {request['status']}, although there is room."


def readers_missed_nothing(record, ending):
    for name, events in record.readers.items():
        if events != ending.events:
            yield f"Events differ: {name} got {len(events):,}, and {len(ending.events):,} are stored."
        told = {(event["data"].get("id"), event["data"].get("status")) for event in events}
        for guest in (guest for guest in record.guests if guest.charge):
            due = {"REQUESTED_NEW": True, "SCHEDULED_DEPLOY": guest.hold, "RUNNING": guest.running}
            for status, happened in (due | {"DELETED": guest.deleted}).items():
                if happened and (guest.id, status) not in told:
                    yield f"Event missed: {name} never heard that {guest.name} was {status}."
