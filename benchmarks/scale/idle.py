"""The server's CPU with 2,000 simulated agents and 200 open dashboards, while nothing changes."""

import asyncio
import time
from collections.abc import Iterator

import httpx
from websockets.asyncio.client import connect

from benchmarks import measuring
from tests import parts
from tests.installation import Installation

AGENTS, DASHBOARDS, SECONDS = 2000, 200, 60
PASSWORD = "a-password-for-benchmarks"
# As static/js/live.js does.
PING_SECONDS, REFRESH_SECONDS = 15, 30


async def dashboard(browser: httpx.AsyncClient, port: int, offset: float) -> None:
    cookie = {"Cookie": f"sessionid={browser.cookies['sessionid']}"}
    async with connect(f"ws://127.0.0.1:{port}/ws/changes/", additional_headers=cookie, proxy=None) as socket:
        await asyncio.sleep(offset * REFRESH_SECONDS)
        while True:
            (await browser.get("/", headers={"HX-Request": "true"})).raise_for_status()
            for _ in range(REFRESH_SECONDS // PING_SECONDS):
                await socket.send("ping")
                await socket.recv()
                await asyncio.sleep(PING_SECONDS)


async def watch(moorage: Installation, groups: dict[str, list[int]]) -> dict[str, float]:
    async with httpx.AsyncClient(base_url=moorage.url, trust_env=False, timeout=60) as browser:
        await browser.get("/login/")
        form = {"username": "admin", "password": PASSWORD, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        await browser.post("/login/", data=form)
        tabs = [asyncio.create_task(dashboard(browser, moorage.port, n / DASHBOARDS)) for n in range(DASHBOARDS)]
        await asyncio.sleep(10)
        before, started = {name: measuring.cpu_seconds(pids) for name, pids in groups.items()}, time.monotonic()
        await asyncio.sleep(SECONDS)
        elapsed = time.monotonic() - started
        assert not any(tab.done() for tab in tabs)
        cores = {name: (measuring.cpu_seconds(pids) - before[name]) / elapsed for name, pids in groups.items()}
        for tab in tabs:
            tab.cancel()
        return cores


def measure(postgres: parts.Postgres) -> Iterator[str]:
    with measuring.moorage(postgres, []) as moorage:
        moorage.serve_apart(web=2, workers=1)
        moorage.api.patch("users/admin/", {"password": PASSWORD})
        groups = {"Moorage": [process.pid for process in moorage.processes], "PostgreSQL": [postgres.process.pid]}
        moorage.env["MOORAGE_TOKEN"] = moorage.token
        options = ["--driver", "simulated", "--hosts", AGENTS, "--state-dir", moorage.folder / "agents"]
        groups["the agents themselves"] = [moorage.start("agent", "--url", moorage.url, *options).pid]
        while len(moorage.api.all("hosts/?state=up")) < AGENTS:
            assert moorage.processes[-1].poll() is None, moorage.log()
            time.sleep(5)
        time.sleep(20)
        cores = asyncio.run(watch(moorage, groups))
        assert len(moorage.api.all("hosts/?state=up")) == AGENTS
    yield "Cores: " + ", ".join(f"{name} {share:.2f}" for name, share in cores.items())
