"""One request on an idle server with 1,000 hosts, from its POST until it is seen to have a host."""

import itertools
import json
import time
from collections.abc import Iterator

from playwright.sync_api import Page
from websockets.sync.client import connect

from benchmarks import fleets, measuring
from benchmarks.measuring import Figure, Http, repeat
from tests import parts
from tests.browser.chromium import chromium, log_in
from tests.installation import Installation

PASSWORD = "a-password-for-benchmarks"
QUIET_SECONDS = 1.1
TURNS = 6
# Timed in the page, since each word between Playwright and the browser costs milliseconds.
POST_AND_WATCH = """async ([name, token]) => {
    const placed = () => [...document.querySelectorAll("tr")].some(
        (row) => row.textContent.includes(name) && row.textContent.includes("host-"));
    const seen = new Promise((resolve) => document.addEventListener("live:refreshed", () => placed() && resolve()));
    const started = performance.now();
    const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
    fetch("/api/v1/requests/", { method: "POST", headers, body: JSON.stringify({ name, resources: { VCPU: 1 } }) });
    await seen;
    return (performance.now() - started) / 1000;
}"""


def measure(postgres: parts.Postgres) -> Iterator[str]:
    names = (f"request-{number:04}" for number in itertools.count())
    with measuring.moorage(postgres, fleets.flat(1000)) as moorage:
        moorage.serve_apart(web=1, workers=1)
        moorage.api.patch("users/admin/", {"password": PASSWORD})
        measuring.await_idle(moorage.processes)
        with chromium() as browser:
            page = browser.new_page(base_url=moorage.url)
            log_in(page, "admin", PASSWORD)
            # In turns, so that a machine whose speed drifts slows both alike.
            turns = [(in_the_list(moorage, page, names), on_the_socket(moorage, names)) for _ in range(TURNS)]
    shown, announced = (Figure.pooled(list(each)) for each in zip(*turns, strict=True))
    yield f"In Chromium's list of requests: {shown}"
    yield f"On the event stream: {announced}"
    yield f"Ratio: {shown.cost / announced.cost:.2f}"


def in_the_list(moorage: Installation, page: Page, names: Iterator[str]) -> Figure:
    def once() -> float:
        time.sleep(QUIET_SECONDS)
        return page.evaluate(POST_AND_WATCH, [next(names), moorage.token])

    page.goto("/requests/")
    figure = repeat(once, 6)
    page.goto("about:blank")
    return figure


def on_the_socket(moorage: Installation, names: Iterator[str]) -> Figure:
    http = Http(f"{moorage.url}/api/v1", moorage.token)
    address = f"ws://127.0.0.1:{moorage.port}/ws/events/?prefix=request/"
    with connect(address, additional_headers={"Authorization": f"Bearer {moorage.token}"}, proxy=None) as socket:

        def once() -> float:
            time.sleep(0.2)
            started = time.perf_counter()
            http.call("POST", "/requests/", {"name": next(names), "resources": {"VCPU": 1}})
            while not json.loads(socket.recv(30))["data"]["host"]:
                pass
            return time.perf_counter() - started

        return repeat(once, 3)
