"""OpenStack's own clients, unmodified, against a live Moorage."""

import json
from pathlib import Path

import pytest

from tests.openstack import site as sites
from tests.placement.test_real_clients import output_of


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with sites.running(tmp_path_factory.mktemp("moorage")) as installation:
        sites.write_clouds(installation, installation.folder / "clouds.yaml")
        yield installation


@pytest.fixture
def seen_by(site, peers):
    script = [peers / "bin/python", Path(__file__).with_name("peer_scripts") / "clients.py"]
    return lambda client: json.loads(output_of([*script, client, f"{site.url}/identity/v3", site.token], site.folder))


def test_the_openstack_command(site, seen_by):
    seen = seen_by("openstack")
    assert (seen["aggregate"]["hosts"], seen["aggregate"]["properties"]) == (["node-1"], {"disk": "ssd"})
    assert [each["Disabled Reason"] for each in seen["services"] if each["Status"] == "disabled"] == ["fan"]
    assert [each["vCPUs"] for each in seen["hypervisors"]] == [64] * 3
    request = site.api.get("requests/web/")
    assert (request["host"], request["metadata"], site.api.get("projects/shop/")["quota"]) == (
        "node-1",
        {"a": "b"},
        {"requests": 5},
    )
    [listed] = [each for each in seen["servers"] if each["Name"] == "web"]
    assert listed.items() >= {"Status": "ACTIVE", "Image": "debian", "Networks": {"lan": [request["address"]]}}.items()


def test_the_nova_command(site, seen_by):
    seen = seen_by("nova")
    assert "west" in seen["aggregates"] and "archive" in seen["servers"]
    assert site.api.get("aggregates/old/")["metadata"] == {"availability_zone": "west", "disk": "hdd"}
    site.wait_for("requests/archive/", status="RUNNING", host="node-2")


def test_openstacksdk(seen_by):
    statuses = ["ACTIVE", "SHUTOFF", "ACTIVE", "VERIFY_RESIZE", "ACTIVE", "ACTIVE"]
    assert seen_by("sdk") == {"statuses": statuses, "metadata": {"role": "db"}, "flavor": "medium"}
