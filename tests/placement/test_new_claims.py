"""Calls that are granted together end as they would have one by one."""

import asyncio
import random

import httpx
import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.db import OperationalError, connections

from portal.http.gateway import Gateway
from portal.placement import new_claims
from scheduler.models import Consumer
from scheduler.queries.accounting import invariants
from tests.placement.clients import Placement, holding, new_id

pytestmark = [pytest.mark.both_databases, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def batches(monkeypatch):
    """For each batch, how many of its calls were granted together."""
    granted, real = [], new_claims.grant

    def grant(calls):
        replies = real(calls)
        granted.append(sum(map(bool, replies)))
        return replies

    monkeypatch.setattr(new_claims, "grant", grant)
    return granted


def put_together(token, claims, **headers):
    """Each claim is a consumer and a body."""
    gateway = Gateway(WSGIHandler(), 1)
    headers = {"X-Auth-Token": token, "OpenStack-API-Version": "placement 1.39"} | headers

    async def send():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(gateway), base_url="http://localhost") as http:
            calls = (http.put(f"/placement/allocations/{id}", json=body, headers=headers) for id, body in claims)
            return await asyncio.gather(*calls)

    try:
        return asyncio.run(send())
    finally:
        for threads in (gateway._threads, gateway._owners._threads):
            threads.submit(connections.close_all).result()


def statuses(replies):
    return [reply.status_code for reply in replies]


def test_each_call_gets_its_own_verdict(admin, batches):
    host, twice = admin.host("h", cpus=4)["id"], new_id()
    ours, placement = admin.request("waiting", 99)["id"], Placement(admin, admin.token)
    before = placement.send("GET", f"resource_providers/{host}").json()["generation"]
    one = holding({host: {"VCPU": 1}})
    claims = [
        (twice, one),
        (twice, one),
        (new_id(), holding({host: {"VCPU": 4}})),
        (new_id(), holding({new_id(): {"VCPU": 1}})),
        (new_id(), holding({host: {"DISK_GB": 1}})),
        (new_id(), {"allocations": 3}),
        ("not-an-id", one),
        (ours, one),
        (new_id(), holding({host: {"VCPU": 3}})),
    ]
    replies = put_together(admin.token, claims)
    assert statuses(replies) == [204, 409, 409, 400, 409, 400, 400, 409, 204]
    assert batches == [2]
    assert placement.send("GET", f"resource_providers/{host}").json()["generation"] == before + 2
    assert len({reply.headers["x-openstack-request-id"] for reply in replies}) == len(claims)
    assert replies[0].headers["openstack-api-version"] == "placement 1.39"
    assert len(admin.all("audit/?noun=consumer")) == 2
    assert invariants.breaches() == []


def test_what_only_a_guard_refuses_costs_the_others_nothing(admin, batches):
    machine, host = admin.host("metal", kind="baremetal")["id"], admin.host("h")["id"]
    replies = put_together(admin.token, [(new_id(), holding({on: {"VCPU": 1}})) for on in (machine, machine, host)])
    assert (statuses(replies), batches) == ([204, 409, 204], [0])
    assert invariants.breaches() == []


def test_leased_room_is_not_granted(admin, batches):
    host = admin.host("h", cpus=4)["id"]
    times = {"start": "2999-01-01T00:00:00Z", "end": "2999-01-02T00:00:00Z"}
    admin.post("leases/", {"name": "later", "resources": {"VCPU": 2}, "count": 1, **times})
    replies = put_together(admin.token, [(new_id(), holding({host: {"VCPU": 1}})) for _ in range(4)])
    assert (statuses(replies), batches) == ([204, 204, 409, 409], [2])


def test_room_that_is_left_over_is_too_small_for_every_claim_that_was_refused(admin, batches):
    rng, hosts = random.Random(0), [admin.host(f"h{n}", cpus=20)["id"] for n in range(3)]
    asked = [(rng.choice(hosts), rng.randint(1, 5)) for _ in range(40)]
    replies = put_together(admin.token, [(new_id(), holding({host: {"VCPU": cpus}})) for host, cpus in asked])
    left = dict.fromkeys(hosts, 20)
    for (host, cpus), status in zip(asked, statuses(replies), strict=True):
        assert status == (204 if cpus <= left[host] else 409)
        left[host] -= cpus * (status == 204)
    assert batches == [Consumer.objects.count()]


def test_a_caller_who_may_not_write_and_a_foreign_host_name_are_refused(admin, account, tenant):
    claims = [(new_id(), holding({admin.host("h")["id"]: {"VCPU": 1}}))]
    assert statuses(put_together(tenant.token, claims)) == [403]
    assert statuses(put_together(account("viewer", "admin", read_only=True).token, claims)) == [403]
    assert statuses(put_together(admin.token, claims, Host="elsewhere.example")) == [400]
    assert not Consumer.objects.exists()


def test_calls_are_not_made_again_if_their_commit_may_have_got_through(admin, monkeypatch):
    def unconfirmed(actor, updates, real=new_claims._grant):
        real(actor, updates)
        raise OperationalError("The connection was lost")

    monkeypatch.setattr(new_claims, "_grant", unconfirmed)
    host = admin.host("h")["id"]
    replies = put_together(admin.token, [(new_id(), holding({host: {"VCPU": 1}})) for _ in range(2)])
    assert statuses(replies) == [503, 503]
    assert all("Retry-After" in reply.headers for reply in replies)
