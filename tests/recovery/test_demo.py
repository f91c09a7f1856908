"""The demo's button. The site's stepped agents stand in for the demo's."""

from types import SimpleNamespace

from portal.demo import power
from tests.recovery.calls import put


def test_the_button_kills_a_host_which_is_then_fenced_and_can_be_turned_on(trio, admin, as_admin, monkeypatch):
    trio.run("web", on="b")
    host = f"/hosts/{admin.get('hosts/b/')['id']}/"
    assert "Kill" not in as_admin.get("/failovers/").text and as_admin.get(f"{host}kill/", 404)

    def switch(name, on):
        trio.off.discard(name) if on else trio.cut_power(name)

    monkeypatch.setattr(power, "SWITCH_SECONDS", 0)
    with power.simulated(SimpleNamespace(names=set("abc"), switch=switch, is_on=lambda name: name not in trio.off)):
        put(admin, "b", power.AGENT, plug="b")
        assert f"{host}kill/" in as_admin.get("/failovers/").html
        as_admin.get(f"{host}kill/").submit()
        trio.lose("b")
        assert trio.status("b") == "RECOVERED" and "Turn on (simulated)" in as_admin.get(host).text
        as_admin.get(f"{host}revive/").submit()
        assert power.of("b") == "on"
