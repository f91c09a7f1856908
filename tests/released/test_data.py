"""The release makes a database and a backup, and today's code opens them."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from tests.installation import MANAGE, Installation
from tests.parts import eventually, stop
from tests.placement.clients import Placement
from tests.released import history

# The pause between the release and today's code is the test's, and must not take a host down or end a move.
PATIENT = {"HOST_DOWN_SECONDS": 3600, "DEPLOY_TIMEOUT_SECONDS": 3600}
CHANGED_BY_READING = {"last_used_at"}


@dataclass
class Before:
    folder: Path
    secrets: dict
    replies: dict
    """By reader, and then by path."""
    events: list


@pytest.fixture(scope="module")
def before(released, tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("before"), **PATIENT) as site:
        site.command = released
        secrets = history.live_through(site) | {"admin": site.token}
        paths = list(history.readable_paths(site.api, Placement(site.api, site.token)))
        replies = {reader: history.read(site, secrets[reader], paths) for reader in ("admin", "ann")}
        events = site.api.all("events/?after=0")
        site.succeed("backup", site.folder / "backup")
    empty = [path for path, reply in replies["admin"].items() if not reply and "/steps/" not in path]
    assert empty == [], "The history should leave something of every kind"
    # Only some hosts have an agent, and only decided requests an explanation.
    assert all(path in replies["admin"] or path.endswith(("/agent/", "/explanation/")) for path in paths)
    return Before(site.folder, secrets, replies, events)


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    return request.param


@pytest.fixture
def site(request, database, before, tmp_path):
    """Today's code, with an empty database, used with the token that the release gave."""
    settings = {"DATABASE_URL": request.getfixturevalue("postgres").new_database()} if database == "postgresql" else {}
    with Installation(tmp_path, **PATIENT, **settings) as installation:
        installation.api = installation.client(before.secrets["admin"])
        yield installation


def differences(old, new, where):
    """Today's replies may have more fields, and its lists more entries, such as the restore's in the audit log."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - CHANGED_BY_READING:
            yield from differences(old[key], new[key], f"{where} {key}") if key in new else [f"{where} {key} has gone"]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{where} {index}")
    elif old != new:
        yield f"{where} was {old!r:.300} and is {new!r:.300}"


def assert_whole(site, before, but=None):
    for reader, replies in before.replies.items():
        today = history.read(site, before.secrets[reader], replies)
        found = sorted(differences(replies, today, reader))
        found = [each for each in found if not (but and re.search(but, each))]
        assert not found, "\n".join(found)
    site.client(before.secrets["revoked"]).get("users/", 401)
    site.client(before.secrets["read-only"]).post("images/", {"name": "new"}, 403)
    assert site.api.call("POST", **history.RETRIED_CALL).headers["Idempotent-Replay"] == "true"
    with httpx.Client(base_url=site.url, trust_env=False) as browser:
        form = {"csrfmiddlewaretoken": browser.get("/login/").cookies["csrftoken"]}
        assert browser.post("/login/", data=form | {"username": "ann", "password": history.PASSWORD}).is_redirect
        assert "db-1" in browser.get("/requests/").text


def assert_work_carries_on(site):
    api = site.api
    site.start("worker")
    site.wait_for("leases/due/", status="ACTIVE", degraded=False)
    api.request("second-student", project="shop", lease="course", resources={})
    api.request("one-too-many", project="shop", lease="course", resources={})
    api.patch("hosts/spare/", {"enabled": True})
    for name in ("queued", "early", "second-student", "huge"):
        site.wait_for(f"requests/{name}/", status="SCHEDULED_DEPLOY")
    for name in ("one-too-many", "db-3"):
        site.wait_for(f"requests/{name}/", status="WAITING")
    api.post(f"moves/{api.get('requests/by-hand/')['move']}/confirm/", {}, 200)
    assert api.get("requests/by-hand/")["resources"]["VCPU"] == 3


def finish_the_drain(site):
    def is_done():
        for name in ("drained", "drained-next"):
            if move := site.api.get(f"requests/{name}/")["move"]:
                site.api.call("POST", f"moves/{move}/confirm/", {})
        return site.api.all("plans/?status=DONE")

    eventually(is_done, 60)
    assert site.api.get("hosts/old/")["used"]["VCPU"] == 0


def test_a_released_database_opens_whole_and_its_work_and_agents_carry_on(site, database, before, released):
    if database == "sqlite":
        shutil.copytree(before.folder / "data", site.folder / "data")
    else:
        site.command = released
        site.succeed("restore", before.folder / "backup")
        site.command = MANAGE
    site.serve("web")
    if database == "sqlite":
        assert list(differences(before.events, site.api.all("events/?after=0")[: len(before.events)], "events")) == []
    assert_whole(site, before)
    assert_work_carries_on(site)

    # The state folder goes to the released agent on one database, and to today's on the other.
    shutil.copytree(before.folder / "node", site.folder / "node")
    leaving = site.api.get("requests/leaving/")["id"]
    agent = site.agent(*history.AGENT, command=released if database == "sqlite" else MANAGE)
    site.api.post(f"moves/{site.api.get('requests/resized/')['move']}/revert/", {}, 200)
    site.api.post("requests/halted/power/", {"action": "start"}, 202)
    site.wait_for("requests/migrating/", status="RUNNING", host="node-0002", move=None)
    site.wait_for("requests/resized/", status="RUNNING", host="node-0001", move=None)
    site.wait_for(f"requests/{leaving}/", status="DELETED")
    for name in ("undeployed", "halted", "web", "box"):
        site.wait_for(f"requests/{name}/", status="RUNNING", attempt=1)
    assert site.api.get("requests/web/console/")["text"].count("started") == 1
    finish_the_drain(site)
    stop(agent)
    site.succeed("audit")


def test_a_released_backup_is_restored_whole_and_its_work_carries_on(site, before):
    site.succeed("restore", before.folder / "backup")
    site.serve("web")
    # The review withholds the machine whose wipe it holds.
    assert_whole(site, before, but=r"/machines/.* (state was 'cleaning'|reason was ''|wipe_asked_at)")
    assert_work_carries_on(site)
    assert {"delete", "start", "move", "plan", "wipe"} <= site.api.get("review/")["held_counts"].keys()
    site.succeed("audit")
