"""The work that is put to both servers through the Placement API, and Moorage's own way to place many requests."""

import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from uuid import uuid4

from benchmarks import fleets
from benchmarks.measuring import Figure, Http, repeat

Connect = Callable[[], Http]
SECONDS = 6


def claim(http: Http, allocations: dict) -> None:
    owner = {"project_id": fleets.PROJECT, "user_id": fleets.USER, "consumer_type": "INSTANCE"}
    http.call("PUT", f"/allocations/{uuid4()}", {"allocations": allocations, "consumer_generation": None, **owner})


def candidates(
    connect: Connect,
    fleet: list[fleets.Provider],
    query: Callable[[random.Random], str],
    seconds: float = SECONDS,
    seed: int = 0,
) -> Figure:
    """Each query differs, and follows a claim on one of the hosts that it returns."""
    rng, clients = random.Random(seed), [connect() for _ in range(2)]
    returned = [fleet[0].id]
    hosts = {each.id for each in fleet if "DISK_GB" in each.inventory}

    def one() -> float:
        http = rng.choice(clients)
        claim(http, {rng.choice(returned): {"resources": {"DISK_GB": 1}}})
        reply = http.call("GET", f"/allocation_candidates?{query(rng)}")
        assert len(reply["allocation_requests"]) == 1000
        returned[:] = sorted(hosts.intersection(reply["provider_summaries"]))
        return http.seconds

    return repeat(one, seconds, warm_up=2, least=2)


def single_claims(connect: Connect, hosts: list[str], clients: int = 8, seconds: float = SECONDS) -> Figure:
    """Counts the claims that were granted; the peer refuses some when its clients collide."""
    started = time.monotonic()

    def client(seed: int) -> list[float]:
        http, rng, samples = connect(), random.Random(seed), []
        while time.monotonic() < started + seconds:
            try:
                claim(http, {rng.choice(hosts): {"resources": {"MEMORY_MB": 1, "DISK_GB": 1}}})
                samples.append(http.seconds)
            except RuntimeError as refusal:
                if "concurrent_update" not in str(refusal):
                    raise
        return samples

    with ThreadPoolExecutor(clients) as pool:
        samples = [sample for each in pool.map(client, range(clients)) for sample in each]
    return Figure(samples, len(samples) / (time.monotonic() - started))


def place_by_candidates(connect: Connect, seconds: float) -> Figure:
    """As Nova does it, less its filters and weighers, from one client per web process."""
    started, rates = time.monotonic(), []

    def client(seed: int) -> list[float]:
        http, rng, samples = connect(), random.Random(seed), []
        while time.monotonic() < started + seconds:
            amounts = ",".join(f"{name}:{amount}" for name, amount in fleets.mixed_size(rng).items())
            found = http.call("GET", f"/allocation_candidates?resources={amounts}&limit=1000")["allocation_requests"]
            searching = http.seconds
            claim(http, rng.choice(found)["allocations"])
            samples.append(searching + http.seconds)
        # Each client has its own clock, so the time that one waits for the other's last call does not count.
        rates.append(len(samples) / (time.monotonic() - started))
        return samples

    with ThreadPoolExecutor(2) as pool:
        samples = [sample for each in pool.map(client, range(2)) for sample in each]
    return Figure(samples, sum(rates))


def mixed_bulks(count: int, per_call: int) -> list[dict]:
    rng = random.Random(0)
    return [
        {"requests": [{"resources": fleets.mixed_size(rng)} for _ in range(per_call)]} for _ in range(count // per_call)
    ]


def place_in_bulk(http: Http, count: int, per_call: int = 1000) -> Figure:
    """From the first POST until the last claim is committed. A sample is one request's time in the queue."""
    bodies = mixed_bulks(count, per_call)
    started = time.monotonic()
    ids = {each["id"] for body in bodies for each in http.call("POST", "/requests/bulk/", body)["results"]}
    while http.call("GET", "/requests/?status=REQUESTED_NEW&limit=1")["results"]:
        time.sleep(0.05)
    elapsed = time.monotonic() - started
    return Figure(_queue_times(http, ids), count / elapsed)


def _queue_times(http: Http, ids: set[str]) -> list[float]:
    placed, path = [], "/requests/?status=SCHEDULED_DEPLOY&limit=1000"
    while path:
        page = http.call("GET", path)
        placed += [each for each in page["results"] if each["id"] in ids and each["claims"]]
        path = page["next"] and page["next"].partition(http.prefix)[2]
    assert len(placed) == len(ids)
    moment = datetime.fromisoformat
    return [(moment(each["status_at"]) - moment(each["created_at"])).total_seconds() for each in placed]
