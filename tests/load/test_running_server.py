"""A real server, and an agent's own loop."""

from dataclasses import replace

from scheduler.agent.client import Client
from scheduler.agent.drivers.simulated import Simulation
from scheduler.agent.simulation import SIMULATED_PACE, BackgroundAgents, simulated_hosts
from tests.agent.stepped import report
from tests.parts import eventually


def test_figures_go_up_the_event_stream(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr(Client, "report_load", lambda *_: None)
    embedded.serve("up")
    plans = simulated_hosts({"a": report(8)}, tmp_path / "agents", Simulation())
    with BackgroundAgents(embedded.url, embedded.token, plans, replace(SIMULATED_PACE, load=0.2)):
        embedded.api.request("web", 4, extra_specs={"simulated:cpu_percent": "50"})
        eventually(lambda: any((host["load"] or {}).get("cpus") == 2 for host in embedded.api.all("hosts/")), 90)
