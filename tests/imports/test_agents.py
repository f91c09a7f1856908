"""Exports and imports of hosts that have agents."""

import json

import pytest

from scheduler.files import FORMATS
from scheduler.queries.accounting import snapshots
from tests.imports.test_import import counts, export, send

pytestmark = pytest.mark.both_databases


@pytest.fixture
def enrolled(agent_fleet, admin):
    admin.aggregate("east", [], {"availability_zone": "east"})
    facts = {"serial": "#N/A", "vendor": "N/A", "version": "1.10", "cpu_model": "Xeon(R) Gold, 2.1 GHz"}
    agent_fleet.add("a", 8, token=agent_fleet.token(aggregates=["east"]), traits=["HW_CPU_X86_AVX2"], facts=facts)
    agent_fleet.add("lost")
    agent_fleet.run("vm", on="a")
    admin.delete("hosts/lost/agent/")
    return agent_fleet


def test_an_export_in_any_format_imports_and_changes_nothing(admin, enrolled):
    before = snapshots.head().revision
    for file in [*(export(admin, "hosts", format) for format in FORMATS), json.dumps(admin.all("hosts/"))]:
        result = send(admin, "hosts", file)
        assert counts(result) == (0, 0, 2)
        assert [note for note in result["notes"] if "mean nothing" not in note] == []
    assert (snapshots.head().revision, enrolled.states()) == (before, {"a": "up", "lost": "down"})


def test_an_export_rebuilds_hosts_that_their_agents_then_adopt(admin, enrolled):
    file = export(admin, "hosts")
    admin.delete("requests/vm/?force=true", 202)
    for name in ("a", "lost"):
        admin.delete(f"hosts/{name}/")
    assert counts(send(admin, "hosts", file)) == (2, 0, 0)
    assert export(admin, "hosts") == file
    enrolled.add("lost", token=enrolled.token(host="lost"))
    assert (export(admin, "hosts"), enrolled.states()) == (file, {"a": "unmanaged", "lost": "up"})


def test_what_the_agent_reports_outranks_the_file_and_the_result_says_so(admin, enrolled):
    result = send(admin, "hosts", "name,state,facts:vm_driver\na,down,libvirt\n")
    assert counts(result) == (0, 0, 1)
    assert result["notes"] == [
        "The column state was left out where Moorage keeps a host's state itself: a.",
        "The column facts:vm_driver was left out where the host's agent sets it: a.",
    ]
