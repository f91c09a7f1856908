"""The interactive console through a real server and real agents. tests/browser has it with a Linux VM."""

import json
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import count

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from scheduler.actions.workloads.consoles import OPEN_PER_USER
from tests.agent.parts import BUSYBOX
from tests.agent.viewer import Viewer
from tests.installation import Installation
from tests.parts import eventually, free_port, listening, stop

PASSWORD = "a-password-for-tests"
numbers = count()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("site")) as site:
        usual, site.command = site.command, [sys.executable, "-m", "tests.agent.impatient"]
        site.serve()
        site.command = usual
        site.agent("sim", "--driver=simulated", "--delay=0", "--hosts=3", token=site.join_token())
        eventually(lambda: len(site.api.all("hosts/")) == 3, 60)
        site.api.post("images/", {"name": "other"})
        yield site
        assert "Traceback" not in site.log()


class Member:
    """A new user, with a project and a running guest."""

    def __init__(self, site, host="sim-0001", **fields):
        self.site, self.name = site, f"user{next(numbers)}"
        site.api.post("projects/", {"name": self.name})
        site.api.post("users/", {"name": self.name, "projects": {self.name: "member"}})
        self.token = self.new_token()
        self.api = site.client(self.token["token"])
        self.guest = site.api.request(self.name, project=self.name, candidate_hosts=[host], **fields)["id"]
        site.wait_for(f"requests/{self.guest}/", status="RUNNING")

    def new_token(self, **fields):
        return self.site.api.post("tokens/", {"user": self.name, **fields})

    def open(self, token=None, **options):
        return Viewer(self.site, self.guest, (token or self.token)["token"], **options)

    def audited(self, verb):
        entries = self.site.api.all(f"audit/?actor={self.name}")
        return [entry["after"] for entry in entries if entry["verb"] == f"{verb} console of"]


@pytest.fixture
def member(site):
    return Member(site)


def refused_at_the_door(*arguments, **options):
    with pytest.raises(InvalidStatus, match="403"):
        Viewer(*arguments, **options)


def test_a_program_types_in_any_of_three_ways_and_the_session_is_audited(site, member):
    described = member.api.get(f"requests/{member.guest}/console/")
    assert (described["socket"], described["socket_refused"]) == (f"/ws/requests/{member.guest}/console/", None)
    with member.open() as viewer:
        viewer.socket.send("echo early\r\n")
        assert viewer.ready().about == {"type": "ready", "kind": "vm", "read_only": False, "simulated": True}
        viewer.expect("This console is simulated(?s:.*)\nearly\r")
        viewer.socket.send(b"echo caf\xc3")
        viewer.socket.send(b"\xa9\r")
        viewer.socket.send(json.dumps({"type": "input", "data": "echo "}))
        viewer.socket.send('{"type": "other"}')
        viewer.socket.send("\n")
        viewer.expect('\ncafé\r(?s:.*)\n{"type": "other"}\r')
        for bad in ({"type": "resize", "cols": 0, "rows": 5}, {"type": "resize"}, {"type": "input", "data": 7}):
            viewer.socket.send(json.dumps(bad))
            assert viewer.notice()["code"] == "bad_message"
        viewer.socket.send(json.dumps({"type": "resize", "cols": 132, "rows": 43}))
        viewer.socket.send("size\nexit\n")
        viewer.expect("132 columns, 43 rows")
        assert viewer.ending() == (1000, "The guest closed the console.")
    [closed], [opened] = eventually(lambda: member.audited("closed")), member.audited("opened")
    assert (closed["session"], closed["bytes_typed"]) == (opened["session"], 56)


def test_only_members_get_in_and_a_read_only_token_only_watches(site, member):
    site.api.post("users/", {"name": "reader", "projects": {member.name: "reader"}})
    site.api.post("users/", {"name": "stranger"})
    for role in ("operator", "service"):
        site.api.post("users/", {"name": role, "role": role})
    for user in ("reader", "stranger", "operator", "service"):
        refused_at_the_door(site, member.guest, site.api.post("tokens/", {"user": user})["token"])
    agent = json.loads((site.folder / "sim/host-sim-0001/identity.json").read_text())["credential"]
    for token in (agent, "wrong"):
        refused_at_the_door(site, member.guest, token)
    refused_at_the_door(site, member.guest, headers={})
    refused_at_the_door(site, "no-such-request")

    with member.open(member.new_token(read_only=True)).ready() as viewer:
        viewer.socket.send("exit\n")
        assert viewer.notice()["code"] == "read_only_token"
        # The session has its agent, and takes no second one. Nor can its viewer pose as one.
        [opened] = member.audited("opened")
        for token in (agent, member.token["token"]):
            url = f"ws://127.0.0.1:{site.port}/ws/agent/consoles/{opened['session']}/"
            with (
                pytest.raises(InvalidStatus, match="403"),
                connect(url, additional_headers={"Authorization": f"Bearer {token}"}, proxy=None),
            ):
                pass
    [closed] = eventually(lambda: member.audited("closed"))
    assert (closed["bytes_typed"], closed["reason"], opened["read_only"]) == (0, "The viewer left.", True)


def test_a_session_works_from_our_own_pages_only_and_until_logout(site, member):
    site.api.patch(f"users/{member.name}/", {"password": PASSWORD})
    with httpx.Client(base_url=site.url, trust_env=False) as browser:

        def post(path, **form):
            assert browser.post(path, data=form | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}).is_redirect

        browser.get("/login/")
        post("/login/", username=member.name, password=PASSWORD)
        cookie = {"Cookie": f"sessionid={browser.cookies['sessionid']}"}
        refused_at_the_door(site, member.guest, headers=cookie, origin="https://elsewhere.example")
        with member.open(headers=cookie, origin=site.url).ready() as viewer:
            post("/logout/")
            assert viewer.ending()[0] == 4401


ENDINGS = {
    "membership removed": (4401, lambda api, who: api.patch(f"users/{who.name}/", {"projects": {who.name: None}})),
    "made a reader": (4401, lambda api, who: api.patch(f"users/{who.name}/", {"projects": {who.name: "reader"}})),
    "token revoked": (4401, lambda api, who: api.delete(f"tokens/{who.token['id']}/")),
    "user disabled": (4401, lambda api, who: api.patch(f"users/{who.name}/", {"active": False})),
    "user deleted": (4401, lambda api, who: api.delete(f"users/{who.name}/")),
    "guest deleted": (4410, lambda api, who: api.delete(f"requests/{who.guest}/", 202)),
    "guest stopped": (4410, lambda api, who: api.post(f"requests/{who.guest}/power/", {"action": "stop"}, 202)),
    "guest rebuilt": (4410, lambda api, who: api.post(f"requests/{who.guest}/rebuild/", {"image": "other"}, 202)),
    "guest moved": (4410, lambda api, who: api.post(f"requests/{who.guest}/move/", {"host": "sim-0002"})),
}


@pytest.mark.parametrize("change", ENDINGS)
def test_it_ends_when_access_does(site, member, change):
    code, make = ENDINGS[change]
    with member.open().ready() as viewer:
        make(site.api, member)
        found, detail = viewer.ending()
    assert found == code and "sim-" not in detail
    assert eventually(lambda: member.audited("closed"))[0]["reason"] == detail
    if change == "guest moved":
        with member.open() as viewer:
            viewer.ready()
    if change == "guest stopped":
        with member.open() as viewer:
            assert viewer.ending() == (4409, f"{member.name} is STOPPED, and only a running guest has a console.")


def test_it_ends_when_its_token_expires_or_its_agent_is_revoked(site):
    member = Member(site, "sim-0003")
    expiring = member.new_token(expires_at=(datetime.now(UTC) + timedelta(seconds=6)).isoformat())
    with member.open(expiring).ready() as first, member.open().ready() as second:
        assert first.ending()[0] == 4401
        site.api.delete("hosts/sim-0003/agent/")
        assert second.ending()[0] in (1013, 4410)


def test_limits_on_sessions_and_frames(member):
    with ExitStack() as stack:
        viewers = [stack.enter_context(member.open()) for _ in range(OPEN_PER_USER)]
        for viewer in viewers:
            viewer.ready()
        with member.open() as extra:
            assert extra.ending() == (4429, "You have 10 consoles open. Close one first.")
        viewers[0].socket.send(b"x" * (64 * 1024 + 1))
        assert viewers[0].ending()[0] == 1009
        eventually(lambda: member.audited("closed"))
        stack.enter_context(member.open()).ready()


@pytest.fixture(scope="module")
def box(site, podman):
    options = ["--driver=podman", f"--podman={podman}", "--podman-network=none", "--stop-seconds=0"]
    agent = site.agent("real", *options, token=site.join_token())
    site.wait_for("hosts/real/", state="up")
    size = {"VCPU": 1, "MEMORY_MB": 32}
    yield Member(site, "real", resources=size, kind="container", image=BUSYBOX, command=["/bin/sleep", "3000"])
    stop(agent)


def test_a_real_container_gives_a_shell_with_a_size_which_ends_with_its_viewer(site, box):
    with box.open(box.new_token(read_only=True)) as watcher:
        assert watcher.ending() == (4409, "A read-only token cannot start a shell in a container.")
    with box.open().ready() as stays:
        with box.open().ready() as leaves:
            assert leaves.ask("hostname") == box.name
            leaves.socket.send(json.dumps({"type": "resize", "cols": 101, "rows": 37}))
            eventually(lambda: leaves.ask("busybox stty size") == "37 101")
            leaves.socket.send("sh -c 'echo began $((6 * 7)); sleep 1000'\n")
            leaves.expect("began 42")
            leaves.socket.send("\x03")
            shell = leaves.ask("echo $$")
            assert stays.ask(f"cat /proc/{shell}/comm") == "sh"
            leaves.socket.send("echo last words > /note\n")
        eventually(lambda: stays.ask(f"cat /proc/{shell}/comm 2> /dev/null") == "")
        assert stays.ask("cat /note") == "last words"
        stays.socket.send("exit\n")
        assert stays.ending()[0] == 1000


def test_much_input_and_output_arrive_whole(box):
    with box.open().ready() as viewer:
        viewer.socket.send(
            "busybox stty raw -echo; echo go$?; head -c 300000 | busybox wc -c; busybox seq 200000; exit\n"
        )
        viewer.expect("go0")
        for _ in range(5):
            viewer.socket.send(bytes(range(250)) * 240)
        assert viewer.ending()[0] == 1000
        assert list(map(int, viewer.output.split())) == [300_000, *range(1, 200_001)]


def test_floods_hold_up_no_heartbeat_or_neighbour_and_a_viewer_that_reads_nothing_is_cut_off(site, box, member):
    def stalled():
        return [each for each in box.audited("closed") if "read no output" in each["reason"]]

    def heard_amid_flood(reader, neighbour):
        taken = 0
        while taken < 2**19:
            taken += len(reader.socket.recv(30))
        neighbour.socket.send("hostname\n")
        neighbour.expect(f"\n{member.name}\r")
        return site.api.get("hosts/real/agent/")["heard_at"]

    with box.open(max_queue=1).ready() as flooded, member.open().ready() as neighbour:
        flooded.socket.send("cat /dev/zero\n")
        with box.open().ready() as second:
            assert second.ask("echo here") == "here"
            second.socket.send("cat /dev/zero\n")
            heard = heard_amid_flood(second, neighbour)
            eventually(lambda: heard_amid_flood(second, neighbour) != heard, 60)
        eventually(stalled, 90)


def test_an_open_shell_does_not_keep_a_container_from_being_deleted(site, box, podman):
    with box.open().ready() as viewer:
        box.api.delete(f"requests/{box.guest}/", 202)
        assert viewer.ending()[0] in (1000, 4410)
    site.wait_for(f"requests/{box.guest}/", status="DELETED")
    assert not subprocess.check_output([podman, "ps", "--all", "--quiet", f"--filter=name={box.guest}"])


def test_in_production_the_viewer_and_the_agent_may_be_on_different_web_processes(production):
    site, other_port = production, free_port()
    agents_side = site.serve()
    site.start("web", "--port", other_port, "--workers", 1)
    site.agent("sim", "--driver=simulated", "--delay=0", token=site.join_token())
    site.wait_for("hosts/sim/", state="up")
    member = Member(site, "sim")
    eventually(lambda: listening(other_port), 120)
    revoked = member.new_token()
    with member.open(revoked, port=other_port).ready() as first, member.open(port=other_port).ready() as second:
        lines = [f"{number}-{'x' * 500}" for number in range(200)]
        for line in lines:
            first.socket.send(f"echo {line}\n")
        assert [first.expect(r"\n(\d+-x+)\r") for _ in lines] == lines
        site.api.delete(f"tokens/{revoked['id']}/")
        assert first.ending()[0] == 4401
        stop(agents_side)
        assert second.ending() == (1013, "The connection to the guest's host was lost.")
    assert "Traceback" not in site.log()
