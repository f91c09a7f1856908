"""Every kind of consumer at once, through several web and worker processes on PostgreSQL."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psycopg

from tests.leases import future
from tests.parts import eventually
from tests.placement.clients import Placement, holding, new_id

GOLD = "CUSTOM_BAREMETAL_GOLD"


def stored(database):
    """As `future.stored`, from another process's database and in one consistent read."""
    with psycopg.connect(database) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        claims = connection.execute(
            "SELECT provider_id::text, resource_class, amount, claim.ends_at, lease_id FROM scheduler_claim claim "
            "JOIN scheduler_consumer consumer ON consumer.id = consumer_id"
        ).fetchall()
        fields = ("id", "status", "start", "end", "slots", "whole_hosts")
        leases = connection.execute(
            'SELECT id, status, start, "end", slots, whole_hosts FROM scheduler_lease WHERE due_at IS NOT NULL'
        ).fetchall()
    return (
        [dict(zip(("provider", "name", "amount", "end", "lease"), row, strict=True)) for row in claims],
        [SimpleNamespace(**dict(zip(fields, row, strict=True))) for row in leases],
    )


def test_vms_containers_leases_and_an_outside_client_never_pass_capacity_at_any_time(production):
    production.serve_apart(web=2, workers=2)
    api, placement, now = production.api, Placement(production.api, production.token), datetime.now(UTC)
    capacities = {host["id"]: host["capacity"] for host in (api.host(f"h{n}", 24, 24 * 1024) for n in range(4))}

    def hence(hours):
        return (now + timedelta(hours=hours)).isoformat()

    def settle():
        eventually(lambda: not api.get("requests/?status=REQUESTED_NEW&limit=1")["results"], 120)

    def check():
        peaks = future.peaks(*stored(production.env["MOORAGE_DATABASE_URL"]), capacities)
        assert [key for key, peak in peaks.items() if peak > capacities[key[0]][key[1]]] == []
        return peaks

    # One request goes first, so that the workers are known to be running when the race starts.
    api.request("too-big", 99, wait=False)
    settle()

    def act(number):
        dice, kind = random.Random(number), ("vm", "container", "lease", "outside")[number % 4]
        size = {"VCPU": dice.randint(1, 2), "MEMORY_MB": 1024}
        if kind == "outside":
            body = holding({dice.choice(sorted(capacities)): size})
            return kind, placement.send("PUT", f"allocations/{new_id()}", body).status_code
        if kind == "lease":
            start = dice.randint(0, 3)
            window = {"start": hence(start) if start else None, "end": hence(start + dice.randint(1, 2))}
            reply = api.call("POST", "leases/", {"resources": size, "count": 2, **window})
            if reply.status_code == 201:
                api.post("requests/bulk/", {"requests": [{"lease": reply.json()["id"]}] * 2})
            check()
            return kind, reply.status_code
        expiry = dice.choice([None, hence(1), hence(2)])
        image = {"image": "docker.io/library/nginx"} if kind == "container" else {}
        return kind, api.call(
            "POST", "requests/", {"kind": kind, "resources": size, "expires_at": expiry, **image}
        ).status_code

    with ThreadPoolExecutor(24) as pool:
        outcomes = Counter(pool.map(act, range(200)))
    settle()

    assert set(outcomes) == {
        *[("vm", 201), ("container", 201), ("lease", 201), ("lease", 409), ("outside", 204), ("outside", 409)]
    }, outcomes
    peaks, requests = check(), api.all("requests/")
    for host in capacities:
        assert placement.usages(host)["VCPU"] == peaks[host, "VCPU"] >= 23
    assert {each["kind"] for each in requests if each["host"] and not each["lease"]} == {"vm", "container"}
    started = {lease["name"] for lease in api.all("leases/?status=ACTIVE")}
    assert all(bool(each["host"]) == (each["lease"] in started) for each in requests if each["lease"])
    assert api.all("leases/?degraded=true") == []

    # Two projects ask for the last machine at once, and both send again.
    api.post("hosts/", {"name": "last", "kind": "baremetal", "inventory": {GOLD: 1}})

    def ask(project):
        body = {"project": project, "kind": "baremetal", "resources": {GOLD: 1}}
        return api.post("requests/", body, headers={"Idempotency-Key": project})["id"]

    projects = [api.post("projects/", {"name": name})["name"] for name in ("one", "two")]
    with ThreadPoolExecutor(4) as pool:
        ids = list(pool.map(ask, projects * 2))
    settle()
    assert [ask(project) for project in projects] == ids[:2] == ids[2:]
    assert sorted(each["status"] for each in api.all("requests/?kind=baremetal")) == ["SCHEDULED_DEPLOY", "WAITING"]
    assert production.run("audit").returncode == 0
