"""`moorage import placement URL`, reading OpenStack's own server."""

import io
import random

import pytest
from django.core.management import CommandError, call_command

from scheduler.queries.accounting import invariants
from tests.parts import free_port
from tests.placement import peer_server, random_fleets
from tests.placement.clients import holding, new_id
from tests.placement.peer_scripts import contents

pytestmark = pytest.mark.both_databases


@pytest.fixture
def source(peer_url, monkeypatch):
    monkeypatch.setenv("OS_TOKEN", peer_server.TOKEN)
    # The test database is migrated already.
    monkeypatch.setattr("portal.management.base.MoorageCommand.prepare_database", lambda _: None)
    with contents.connect(peer_url, peer_server.TOKEN) as client:
        contents.erase(client)
        yield client


@pytest.fixture
def here(placement):
    """Reads Moorage in the same form as the source."""

    class Reader:
        def request(self, method, path, json, headers):
            response = placement.send(method, path.lstrip("/"), json, headers=headers)
            response.is_success = response.status_code == 200
            return response

    return lambda: contents.read(Reader())


def run(url, *options):
    output = io.StringIO()
    call_command("import", "placement", str(url), *options, stdout=output, stderr=output)
    assert invariants.breaches() == []
    return output.getvalue()


def add_host(source, name, cpus, parent=None):
    provider = {"uuid": new_id(), "name": name, "parent_provider_uuid": parent, "traits": [], "aggregates": []}
    contents.write_provider(source, {**provider, "inventories": {"VCPU": {"total": cpus}}})
    return provider["uuid"]


def add_consumer(source, provider, cpus):
    consumer = new_id()
    contents.call(source, "PUT", f"/allocations/{consumer}", holding({provider: {"VCPU": cpus}}))
    return consumer


def test_everything_is_copied_with_its_uuids_and_generations(source, here, admin):
    contents.write(source, random_fleets.fleet(random.Random(5)))
    add_consumer(source, add_host(source, "typed", 4), 1)
    original, empty = contents.read(source), here()
    counts = f"Providers: {len(original['providers'])} created. Consumers: {len(original['consumers'])} created."

    assert counts in (dry := run(source.base_url, "--dry-run")) and "nothing changed" in dry
    assert here() == empty
    assert counts in (real := run(source.base_url)) and "Usage matches on all" in real
    assert by_uuid(here()) == by_uuid(original)
    assert admin.get("hosts/typed/")["used"] == {"VCPU": 1}

    events = len(admin.all("events/?after=0"))
    assert counts.replace("created", "unchanged") in run(source.base_url)
    assert len(admin.all("events/?after=0")) == events


def by_uuid(found):
    return {**found, "providers": {each["uuid"]: each for each in found["providers"]}}


def test_a_second_run_catches_up_and_the_comparison_shows_what_is_left(source, here, admin):
    first, second = add_host(source, "first", 8), add_host(source, "second", 8)
    device = add_host(source, "device", 2, parent=first)
    gone = add_consumer(source, first, 3)
    run(source.base_url)
    admin.aggregate("only-here", ["first"], {})

    contents.call(source, "DELETE", f"/allocations/{gone}")
    add_consumer(source, second, 5)
    contents.call(source, "PUT", f"/resource_providers/{device}", {"name": "moved", "parent_provider_uuid": second})
    with pytest.raises(CommandError, match="first VCPU: 0 there, 3 here"):
        run(source.base_url)
    assert "1 removed" in run(source.base_url, "--prune")
    assert here()["consumers"] == contents.read(source)["consumers"]
    assert by_uuid(here())["providers"][device]["parent_provider_uuid"] == second
    assert admin.get("hosts/first/")["aggregates"] == ["only-here"]


@pytest.mark.parametrize("shrunk", [{"total": 4}, {"total": 8, "max_unit": 2}], ids=["capacity", "units"])
def test_claims_that_the_source_would_no_longer_grant_are_copied_as_they_are(source, here, shrunk):
    host = add_host(source, "full", 8)
    add_consumer(source, host, 6)
    contents.put_part(source, {"uuid": host, "inventories": {"VCPU": shrunk}}, "inventories", 2)
    assert "Note: full has claims past" in run(source.base_url)
    assert here() == contents.read(source)


def test_a_clash_with_what_is_here_imports_nothing(source, here, admin, place):
    host = add_host(source, "shared", 4)
    run(source.base_url)
    place("ours", 3)
    add_host(source, "another", 4)
    consumer, before = add_consumer(source, host, 2), here()
    with pytest.raises(CommandError, match=r"Nothing was imported\. shared has too little"):
        run(source.base_url)
    assert here() == before

    contents.call(source, "DELETE", f"/allocations/{consumer}")
    admin.host("another")
    with pytest.raises(CommandError, match="name 'another' is taken"):
        run(source.base_url)


def test_a_source_that_cannot_be_read_is_named_with_the_cause(source, running, monkeypatch, db):
    monkeypatch.setattr("portal.placement.remote.FIRST_PAUSE_SECONDS", 0)
    for url, cause in [
        (f"http://127.0.0.1:{free_port()}", "failed: .*refused"),
        ("not-a-url", "failed: .*protocol"),
        (source.base_url.join("nowhere"), "gave 404"),
        (f"{running.url}/placement", "gave 401 Unauthorized. It needs an admin"),
    ]:
        with pytest.raises(CommandError, match=cause):
            run(url)
    monkeypatch.delenv("OS_TOKEN")
    with pytest.raises(CommandError, match="Set OS_TOKEN"):
        run(source.base_url)
