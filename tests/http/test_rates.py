import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.test import Client

from portal.http import rates
from tests.clients import Api


@pytest.fixture
def clock(monkeypatch):
    """The wall clock, held 20 seconds into a minute."""
    now = [time.time() // 60 * 60 + 20]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def test_one_count_covers_a_users_tokens_pages_and_placement(admin, tenant, as_tenant, account, settings, clock):
    second_token = Api.in_process(admin.post("tokens/", {"user": "tenant"})["token"])
    ways = [
        lambda: tenant.call("GET", "flavors/"),
        lambda: second_token.call("GET", "flavors/"),
        lambda: as_tenant.client.get("/api/v1/flavors/"),
        lambda: as_tenant.client.get("/requests/"),
        lambda: Client().get("/placement/traits", headers={"X-Auth-Token": tenant.token}),
    ]
    settings.TENANT_CALLS_PER_MINUTE = len(ways)
    assert [call().status_code for call in ways] == [200, 200, 200, 200, 403]
    refused = [call() for call in ways]
    assert {(reply.status_code, reply["Retry-After"]) for reply in refused} == {(429, "40")}
    assert refused[0].json()["code"] == "throttled"
    account("other").get("flavors/")
    clock[0] += 40
    tenant.get("flavors/")


def test_other_roles_have_no_limit(admin, settings):
    settings.TENANT_CALLS_PER_MINUTE = 0
    admin.get("flavors/")


def test_a_clock_that_is_set_back_does_not_keep_a_user_out(tenant, settings, clock):
    settings.TENANT_CALLS_PER_MINUTE = 1
    tenant.get("flavors/")
    tenant.get("flavors/", expect=429)
    clock[0] -= 3600
    tenant.get("flavors/")


def counts_of(counters):
    with ThreadPoolExecutor(8) as threads:
        return sorted(threads.map(lambda counter: counter.add("ann"), counters))


def test_calls_at_the_same_moment_are_each_counted_once():
    assert counts_of([rates.Counter("")] * 2000) == list(range(1, 2001))


def test_processes_share_the_count_through_redis(redis, monkeypatch):
    monkeypatch.setattr(rates, "REDIS_TIMEOUT_SECONDS", 30)
    assert counts_of([rates.Counter(redis.url), rates.Counter(redis.url)] * 100) == list(range(1, 201))


@pytest.mark.parametrize("fault", ["stopped", "frozen"])
def test_counting_goes_on_while_redis_is_away_and_returns_to_it(redis, fault, caplog, monkeypatch):
    counter = rates.Counter(redis.url)
    redis.stop() if fault == "stopped" else redis.process.send_signal(signal.SIGSTOP)
    assert [counter.add("ann") for _ in range(3)] == [1, 2, 3]
    assert caplog.text.count("until Redis is back") == 1
    redis.start() if fault == "stopped" else redis.process.send_signal(signal.SIGCONT)
    later = time.monotonic() + rates.REDIS_PAUSE_SECONDS
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert [counter.add("bob"), rates.Counter(redis.url).add("bob")] == [1, 2]
    monkeypatch.undo()


def test_threads_that_begin_together_make_one_counter(monkeypatch):
    made = []
    monkeypatch.setattr(rates.Counter, "__init__", lambda self, url: (made.append(url), time.sleep(0.05))[1])
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(rates._counter, ["redis://never-connected"] * 8))) == len(made) == 1
