"""Fencing methods: what may be set, where secrets go, and their tests."""

import gzip
import json

import psutil
import pytest

from scheduler.models import Fencing
from scheduler.power import fence_agents
from tests.parts import eventually
from tests.recovery.calls import put
from tests.recovery.conftest import PASSWORD

BMC = {"ip": "127.0.0.1", "password": PASSWORD}


def result(site, host="a"):
    site.wait(10, agents_work=False)
    found = site.admin.get(f"hosts/{host}/fencing/")
    return found["test"], found["test_error"] or found["power"]


@pytest.fixture
def one(site, scripted):
    scripted()
    site.add("a", fenced=False)
    return site


@pytest.mark.parametrize(
    ("agent", "options", "words"),
    [
        ("fence_not_installed", {}, "is installed"),
        ("true", {}, "is installed"),
        ("../bin/fence_scripted", {}, "is installed"),
        ("fence_dummy", {}, "does not cut"),
        ("fence_scripted", {}, "needs the option ip"),
        ("fence_scripted", BMC | {"password_script": "/bin/true"}, "not allowed"),
        ("fence_scripted", BMC | {"--Password-Script": "/bin/true"}, "not allowed"),
        ("fence_scripted", BMC | {"action": "on"}, "has no option"),
        ("fence_scripted", BMC | {"ipaddr": "127.0.0.1"}, "twice"),
        ("fence_scripted", BMC | {"plug": "1 2"}, "one word"),
        ("fence_scripted", BMC | {"plug": "-v"}, "one word"),
        ("fence_scripted", BMC | {"plug": "1\naction=on"}, "one word"),
        ("fence_scripted", BMC | {"password": f"{PASSWORD}\naction=on"}, "one line"),
    ],
)
def test_a_bad_method_is_refused_with_its_cause(admin, scripted, agent, options, words):
    scripted(), admin.host("a")
    refusal = put(admin, "a", agent, 400, **options)
    assert words in refusal["detail"] and PASSWORD not in json.dumps(refusal) and not Fencing.objects.exists()


@pytest.mark.both_databases
def test_a_secret_reaches_the_agent_on_its_input_and_nowhere_else(
    one, admin, as_admin, scripted, tmp_path, backup, caplog
):
    seen = tmp_path / "seen"
    scripted(f"print(options, file=open({str(seen)!r}, 'w'))\nsys.exit(str([options, sys.argv[1:], *os.environ]))")
    saved = put(admin, "a", "fence_scripted", ipaddr="127.0.0.1", passwd=PASSWORD, ssl_insecure=False)
    assert (saved["options"], saved["secrets"], saved["test"]) == ({"ip": "127.0.0.1"}, ["password"], "pending")
    test, error = result(one)
    assert test == "failed" and error.count("[secret]") == 1 and "MOORAGE" not in error
    assert seen.read_text().strip() == str(BMC | {"action": "status"})
    assert one.alarms()["fencing_test_failed"] == ["a"] and len(admin.all("hosts/?fencing=failed")) == 1

    backup.take()
    page = f"/hosts/{admin.get('hosts/a/')['id']}/"
    told = [admin.call("GET", path).content for path in ("hosts/a/fencing/", "export/hosts/", "audit/", "events/")]
    told += [as_admin.client.get(path).content for path in (page, f"{page}fencing/")]
    told += [gzip.decompress(backup.file.read_bytes()), caplog.text.encode()]
    assert not [text for text in told if PASSWORD.encode() in text]


@pytest.mark.both_databases
def test_a_stored_secret_is_kept_only_for_the_same_address(one, admin):
    put(admin, "a", "fence_scripted", **BMC)
    entries = len(admin.all("audit/"))
    put(admin, "a", "fence_scripted", **BMC)
    assert len(admin.all("audit/")) == entries
    assert put(admin, "a", "fence_scripted", ip="127.0.0.1", plug=3)["secrets"] == ["password"]
    assert "give password again" in put(admin, "a", "fence_scripted", 400, ip="127.0.0.2")["detail"]
    assert put(admin, "a", "fence_scripted", ip="127.0.0.1", password="")["secrets"] == []
    admin.host("b")
    assert put(admin, "b", "fence_scripted", 409, ip="127.0.0.1")["code"] == "switch_taken"
    put(admin, "b", "fence_scripted", ip="127.0.0.1", plug=2)


def test_a_restore_under_another_key_says_so_and_fences_nothing(trio, admin, backup, settings):
    trio.run("web")
    assert result(trio) == ("passed", "on")
    trio.clock.jump(1), backup.take(), backup.restore()
    settings.ENCRYPTION_KEY = "that of a new machine"
    assert "MOORAGE_ENCRYPTION_KEY" in result(trio)[1]
    trio.lose("a")
    admin.post("failovers/a/proceed/", expect=200), trio.wait(10)
    assert trio.status() == "UNCONFIRMED"
    put(admin, "a", "fence_simulated", plug="a", password=PASSWORD)
    trio.wait(10)
    assert trio.where("web")[0] != "a"


def test_a_method_is_tested_on_demand_and_daily_and_only_read(site, admin):
    site.add("a")
    site.wait(60)
    assert admin.post("hosts/a/fencing/test/", expect=202)["test"] == "pending"
    assert result(site) == ("passed", "on") and site.calls == [("status", "a")] * 2
    site.off.add("a"), site.clock.jump(86400)
    assert "another machine" in result(site)[1] and len(site.calls) == 3


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("sys.exit(2 * (options['action'] == 'status'))", "exited with code 2"),
        ("print('Status: ON')", "still on"),
        ("print('Status: OFF'); sys.exit(1)", "exited with code 1"),
    ],
)
def test_only_a_plain_answer_confirms_that_the_power_is_off(scripted, body, words):
    scripted(body)
    with pytest.raises(fence_agents.Failed, match=words):
        fence_agents.power_off("fence_scripted", {})


def test_an_agent_that_hangs_is_ended_with_its_children(scripted, settings, tmp_path):
    settings.FENCE_TIMEOUT_SECONDS, file = 1, tmp_path / "child"
    scripted(f"if not os.fork():\n    open({str(file)!r}, 'w').write(str(os.getpid()))\ntime.sleep(60)")
    with pytest.raises(fence_agents.Failed, match="no answer within 1 second"):
        fence_agents.read_power("fence_scripted", {})
    child = int(file.read_text())
    eventually(lambda: child not in {each.pid for each in psutil.process_iter(["status"]) if _lives(each)})


def _lives(process):
    return process.info["status"] != psutil.STATUS_ZOMBIE


def test_the_pages_set_test_and_decide(trio, admin, as_admin, scripted):
    scripted(), trio.run("web"), trio.run("other", on="b")
    page = f"/hosts/{admin.get('hosts/c/')['id']}/fencing/"
    assert "again" in as_admin.get(page).submit(agent="fence_scripted", ip="127.0.0.1").text
    as_admin.get(page).submit(agent="fence_scripted", **BMC)
    assert admin.get("hosts/c/fencing/")["options"] == {"ip": "127.0.0.1", "plug": "c"}
    trio.lose("a", "b")
    assert "held until an admin decides" in as_admin.get("/").text
    failover = f"/failovers/{admin.get('failovers/a/')['id']}/"
    as_admin.get(f"{failover}proceed/").submit()
    trio.wait(10), trio.wait(10)
    assert "admin said to proceed" in (text := as_admin.get(failover).text) and "It is running on c" in text
