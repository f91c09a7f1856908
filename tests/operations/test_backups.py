import gzip
import json
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from threading import Event

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.db import connections, transaction
from django.utils import timezone
from websockets.sync.client import connect

from portal.operations import backup_file, backups
from scheduler.models import ListeningPeriod, Provider
from tests.installation import Installation
from tests.parts import eventually

ODD_TEXT = {"note": 'ünï "quoted" \\ \u2028 %s'}


def fill(api):
    api.host("a", facts={"rack": "7"}, traits=["CUSTOM_FAST"]), api.host("b")
    api.aggregate("east", ["a", "b"], {"availability_zone": "east"} | ODD_TEXT)
    api.post("flavors/", {"name": "small", "resources": {"VCPU": 1}})
    api.post("join-tokens/", {"name": "rack", "aggregates": ["east"]})
    start = timezone.now() + timedelta(days=1)
    window = {"start": start.isoformat(), "end": (start + timedelta(hours=1)).isoformat()}
    api.post("leases/", {"name": "later", "flavor": "small", **window})
    api.post("requests/", {"name": "web", "flavor": "small"}, headers={"Idempotency-Key": "once"})
    api.request("huge", 99)


def every_row():
    """Through the ORM and today's models, which the backup does not use."""
    ours = [model for model in apps.get_models(include_auto_created=True) if model.__name__ not in ("Ledger", "Change")]
    return {model._meta.label: list(model.objects.order_by("pk").values()) for model in ours}


@pytest.fixture
def saved(transactional_db, admin, schedule, tmp_path, monkeypatch):
    monkeypatch.setattr(backups, "PAGE_ROWS", 3)
    fill(admin)
    schedule()
    admin.report("web", "RUNNING")
    admin.post("requests/web/move/", {})
    call_command("backup", tmp_path / "saved")
    return tmp_path / "saved"


@pytest.mark.both_databases
def test_every_table_comes_back_as_it_was(saved, admin, place):
    before = every_row()
    admin.host("later", cpus=60)
    assert place("after-the-backup", 50)["host"] == "later"
    call_command("restore", saved, "--replace")
    assert every_row() == before
    assert place("too-large-again", 50)["status"] == "WAITING"
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert admin.token.encode() not in gzip.decompress(saved.read_bytes())


def rewritten(content, old, new):
    assert old in gzip.decompress(content)
    return gzip.compress(gzip.decompress(content).replace(old, new))


def test_a_backup_that_cannot_be_used_changes_nothing(saved, admin):
    whole, bad = saved.read_bytes(), saved.with_name("bad")
    admin.host("later")
    before = every_row()
    for content, cause in [
        (b"", "not a file that"),
        (b"name,vcpus\n", "not a file that"),
        (gzip.compress(b"[1]"), "not a file that"),
        (whole[:-3], "cut short"),
        (whole[:-8] + bytes(8), "damaged"),
        (rewritten(whole, b'{"end":true}\n', b""), "cut short"),
        (rewritten(whole, b'"migrations":[', b'"migrations":[["scheduler","9999_future"],'), "newer Moorage"),
        (rewritten(whole, b'"scheduler.claim"', b'"scheduler.unknown"'), "nothing was restored"),
    ]:
        bad.write_bytes(content)
        with pytest.raises(CommandError, match=cause):
            call_command("restore", bad, "--replace")
    for arguments, cause in [
        (("restore", saved), "--replace"),
        (("restore", saved.with_name("absent")), "Cannot read"),
        (("backup", saved), "--overwrite"),
        (("backup", saved.parent), "not a regular file"),
        (("backup", saved.parent / "absent/file"), "Cannot write"),
    ]:
        with pytest.raises(CommandError, match=cause):
            call_command(*arguments)
    assert (every_row(), saved.read_bytes()) == (before, whole)


def succeed(installation, *arguments):
    result = installation.run(*arguments)
    assert result.returncode == 0, result.stderr


def test_an_embedded_installation_moves_to_postgresql_and_no_cursor_outlives_a_restore(embedded, postgres, tmp_path):
    routes = ["hosts/", "aggregates/", "requests/", "claims/", "leases/", "users/", "audit/"]
    embedded.serve()
    fill(embedded.api)
    eventually(lambda: embedded.api.get("requests/huge/")["status"] == "WAITING")
    before = [embedded.api.all(route) for route in routes]
    # Makes it the backup of an older version, whose tables must be migrated after they are filled.
    succeed(embedded, "migrate", "sessions", "zero", "--skip-checks")
    succeed(embedded, "backup", tmp_path / "old")
    old_cursor = embedded.api.get("events/")["revision"]

    (tmp_path / "new").mkdir()
    with Installation(tmp_path / "new", DATABASE_URL=postgres.new_database()) as moved:
        succeed(moved, "restore", tmp_path / "old")
        moved.serve()
        api = moved.client(embedded.token)
        assert [api.all(route) for route in routes] == before
        assert api.get(f"events/?after={old_cursor}", 410)["code"] == "relist"

        succeed(moved, "backup", tmp_path / "current")
        api.host("lost", cpus=100)
        eventually(lambda: api.get("requests/huge/")["host"] == "lost")
        lost_cursor, headers = api.get("events/")["revision"], {"Authorization": f"Bearer {embedded.token}"}
        with connect(f"ws://127.0.0.1:{moved.port}/ws/events/", additional_headers=headers, proxy=None) as socket:
            succeed(moved, "restore", tmp_path / "current", "--replace")
            assert json.loads(socket.recv(30))["type"] == "relist"
        assert api.get(f"events/?after={lost_cursor}", 410)["code"] == "relist"
        assert api.post("explain/", {"resources": {"VCPU": 1}, "candidate_hosts": ["a"]}, 200)["fits"]
        assert not api.post("explain/", {"resources": {"VCPU": 99}}, 200)["fits"]
        api.host("found", cpus=100)
        eventually(lambda: api.get("requests/huge/")["host"] == "found")


@pytest.mark.both_databases
def test_a_restore_waits_for_a_write_that_takes_tables_in_another_order(saved):
    begun, now = Event(), timezone.now()

    def write_without_the_ledger():
        with closing(connections["default"]), transaction.atomic():
            ListeningPeriod.objects.update(until=now)
            begun.set()
            time.sleep(1.5)  # For the restore to get as far as it can.
            return Provider.objects.filter(name="a").update(facts={})

    ListeningPeriod.objects.create(pk=1, since=now, until=now)
    with ThreadPoolExecutor(1) as pool:
        written = pool.submit(write_without_the_ledger)
        begun.wait()
        backups._load(saved, backup_file.check(saved), backups._tables())
    assert (written.result(), Provider.objects.get(name="a").facts) == (1, {"rack": "7"})
