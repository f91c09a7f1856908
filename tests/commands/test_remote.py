import io
import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import call_command

from portal.commands.objects import COLUMNS
from tests.access.world import build
from tests.installation import MANAGE
from tests.openstack import site as sites
from tests.parts import free_port

DOCS = Path(__file__).parents[2] / "docs"


def test_run_follows_a_request_and_why_explains_one_that_waits(moorage, fleet, admin, tenant, monkeypatch):
    fleet.add("a")
    moorage.between_calls = fleet.settle
    assert "does not fit" in moorage("run big --resource VCPU=9 --dry-run", 1).out and admin.all("requests/") == []
    assert "web is RUNNING on a" in moorage("run web --resource VCPU=2 --tag prod --metadata a=b --ha --wait").out
    assert admin.get("requests/web/").items() >= {"tags": ["prod"], "metadata": {"a": "b"}, "ha": True}.items()
    assert "number 1 in the queue" in moorage("run big --resource VCPU=3 --wait --timeout 0.01", 6).err
    assert "Nearest misses" in moorage("why big").out and "Best hosts" in moorage("why web").out
    assert json.loads(moorage("why big --json").out)["fits"] is False
    assert "No host fits" in moorage("run none --resource VCPU=9 --no-queue --wait", 1).out
    assert "Deleted web." in moorage("delete request web --wait").out

    monkeypatch.setenv("MOORAGE_TOKEN", tenant.token)
    moorage("run mine --resource VCPU=9")
    assert "In the way" in moorage("why mine").out
    moorage("get hosts", 4), moorage("why big", 3)


def test_a_job_is_followed_to_its_end_and_its_exit_code_decides(moorage, fleet):
    fleet.add("a")
    moorage.between_calls = fleet.settle
    job = "--image busybox --resource VCPU=1 --spec simulated:exit_after=0 --until-exit --on-exit release"
    assert moorage(f"run good {job} -- sh -c true").err.splitlines()[-1].count("exited with code 0") == 1
    assert "exited with code 3" in moorage(f"run bad {job} --spec simulated:exit_code=3 -- false", 1).err


def test_the_manuals_job_fits_a_host_with_a_real_driver(moorage, fleet):
    agent = fleet.add("a")
    reported = agent.guests.describe()
    reported.abilities["container"].needs_image = True
    agent.client.report_host(reported)
    [line] = re.findall(r"^moorage (run .*)", (DOCS / "queue.md").read_text().replace("\\\n", ""), re.MULTILINE)
    assert "sum fits now" in moorage(line.replace("run", "run --dry-run", 1)).out


def test_a_private_key_never_leaves_the_machine(moorage, tmp_path):
    (key := tmp_path / "id_ed25519").write_text("-----BEGIN OPENSSH PRIVATE KEY-----\n")
    moorage.between_calls = lambda: pytest.fail("A call was made")
    assert "id_ed25519 was not sent" in moorage(f"run web --resource VCPU=1 --ssh-key {key}", 2).err


def test_get_lists_and_shows_every_kind(moorage, admin, schedule):
    build(admin, schedule)
    for kind in COLUMNS:
        [first, *_] = json.loads(moorage(f"get {kind} --json").out)["results"]
        assert str(first.get("name") or first["id"]) in moorage(f"get {kind}").out
        assert kind == "zones" or first["id"] in moorage(f"get {kind} {first['id']}").out
    shown = moorage("get request zzshop-waiting").out
    assert [line.split()[0] for line in shown.splitlines()[:3]] == ["Name", "Project", "Status"]
    listed = moorage("get requests --project zzshop --filter status=WAITING --filter status=ERROR").out
    assert [line.split()[0] for line in listed.splitlines() if line[:1].strip()] == [
        "Name",
        "zzshop-failed",
        "zzshop-waiting",
        "zzshop-kept_apart",
    ]


def test_a_name_is_only_a_name_and_a_reason_only_text(moorage, admin, place):
    admin.host("a"), place("a/b ?")
    admin.post(f"requests/{admin.all('requests/')[0]['id']}/report/", {"status": "RUNNING", "attempt": 1}, 200)
    admin.post(
        f"requests/{admin.all('requests/')[0]['id']}/report/",
        {"status": "ERROR", "attempt": 1, "reason": "\x1b[2J[red]"},
        200,
    )
    assert " [2J[red]" in moorage("get request 'a/b ?'").out
    moorage("delete request ..", 3)


def test_a_call_whose_reply_is_lost_is_repeated_and_done_once(moorage, admin):
    moorage.losing = ["POST"]
    moorage("run web --resource VCPU=1")
    assert len(admin.all("requests/")) == 1
    admin.host("a")
    moorage.losing = ["DELETE", "GET"]
    assert "Deleted a." in moorage("delete host a").out and moorage.losing == []


def test_a_server_that_is_away_or_not_named_has_its_own_exit_code(moorage, monkeypatch):
    monkeypatch.setenv("MOORAGE_URL", f"http://127.0.0.1:{free_port()}")
    assert "did not answer" in moorage("get hosts", 5).err
    monkeypatch.setenv("MOORAGE_URL", "moorage.example")
    assert "must start with https://" in moorage("get hosts", 2).err
    monkeypatch.delenv("MOORAGE_URL")
    assert "Set MOORAGE_URL" in moorage("get hosts", 2).err


@pytest.mark.parametrize(
    "line", ["capacity", "fixes big", "losses", "what-if --add-hosts 1 a", "drain a", "maintain a", "rebalance"]
)
def test_planning_prints_through_rest_what_it_prints_on_the_server(moorage, admin, place, work, monkeypatch, line):
    monkeypatch.setattr("portal.management.base.MoorageCommand.prepare_database", lambda self: None)
    admin.host("a"), admin.host("b"), admin.post("flavors/", {"name": "small", "resources": {"VCPU": 1}})
    place("web", candidate_hosts=["a"]), admin.report("web", "RUNNING"), place("big", 5)
    moorage.between_calls = work
    call_command(*line.split(), stdout=(local := io.StringIO()))
    without_id = [text.partition("plan apply")[0] for text in (moorage(line).out, local.getvalue())]
    assert without_id[0] == without_id[1] != ""


def test_import_and_export_work_through_rest(moorage, admin, schedule, tmp_path):
    (hosts := tmp_path / "hosts.csv").write_text("name,vcpus\na,2\nb,lots\n")
    assert 'Nothing was imported.\nRow 3, column vcpus: "lots"' in moorage(f"import hosts {hosts}", 1).err
    hosts.write_text("name,vcpus\na,2\n")
    assert "Row 2: create a" in moorage(f"import hosts {hosts} --dry-run").out and admin.all("hosts/") == []
    moorage(f"import hosts {hosts}"), moorage(f"export hosts -o {tmp_path}/out.xlsx")
    assert "1 unchanged" in moorage(f"import hosts {tmp_path}/out.xlsx").out
    (requests := tmp_path / "requests.csv").write_text("name,vcpus\nx,2\ny,2\n")
    moorage.between_calls = schedule
    assert "1 placed, 1 waiting." in moorage(f"import requests {requests}").out


def test_the_console_from_a_terminal_and_no_command_loads_django(tmp_path):
    with sites.running(tmp_path) as site:
        env = {"MOORAGE_URL": site.url, "MOORAGE_TOKEN": site.token, "HOME": str(tmp_path / "home")}
        command = [sys.executable, "-X", "importtime", *MANAGE[1:]]
        for line in ("run web --flavor small --image debian --wait", "console web", "export hosts", "completion bash"):
            ran = subprocess.run(
                [*command, *line.split()], env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
            )
            assert ran.returncode == 0 and " django" not in ran.stderr and " httpx" in ran.stderr, ran.stderr[-2000:]
        assert "make-room" in ran.stdout and not (tmp_path / "home").exists()

        ours, theirs = pty.openpty()
        with subprocess.Popen(
            [*MANAGE, "console", "web"], env=env, stdin=theirs, stdout=theirs, stderr=theirs
        ) as process:
            os.close(theirs)
            for awaited, typed in ((b"simulated", b"hostname\r"), (b"\nweb", b"\x1d")):
                seen = b""
                while awaited not in seen.lower():
                    seen += os.read(ours, 4096)
                os.write(ours, typed)
        os.close(ours)
        assert process.returncode == 0


def test_run_and_why_tell_of_an_approval_that_is_needed(moorage, admin):
    admin.host("a", 16)
    admin.patch("projects/admin/", {"approval_above": {"VCPU": 8}})
    assert "big fits now. It needs approval" in moorage("run big --resource VCPU=9 --dry-run").out
    moorage("run big --resource VCPU=9")
    assert "9 VCPU is above 8" in moorage("why big").out
