"""Guests, agents and join tokens in the portal."""

import re

import pytest

from portal.accounts.models import SshKey, User
from tests.agent.test_guests import KEY
from tests.pages.visitor import Visitor


@pytest.fixture
def form(admin, tenant):
    admin.post("flavors/", {"name": "small", "resources": {"VCPU": 1}})
    SshKey.objects.create(name="laptop", user=User.objects.get(name="tenant"), public_key=KEY)
    return Visitor("tenant").get("/requests/new/")


def test_a_vm_gets_the_saved_keys_and_user_data_with_unix_line_ends(form, tenant):
    assert "ann@laptop" in form.submit(name="vm", user_data="#!/bin/sh\r\nid\r\n", command="'unused").text
    vm = tenant.get("requests/vm/")
    assert (vm["ssh_keys"], vm["user_data"]) == ([KEY], "#!/bin/sh\nid\n")
    assert "OpenSSH public key" in form.submit(more_keys="hello").error("more_keys")


def test_a_container_is_asked_for_by_reference_command_and_environment(form, tenant):
    box = {"name": "box", "kind": "container", "reference": "ghcr.io/a/b:1", "command": "sh -c 'echo hi'"}
    assert "not an image reference" in form.submit(**box | {"reference": "No Good"}).error("reference")
    assert "needs an image" in form.submit(**box | {"reference": ""}).error("reference")
    assert "No closing quotation" in form.submit(**box | {"command": "'"}).error("command")
    assert "sh -c 'echo hi'" in form.submit(**box, environment={"A": "b"}).text
    found = tenant.get("requests/box/")
    assert (found["image"], found["command"], found["environment"]) == (
        "ghcr.io/a/b:1",
        ["sh", "-c", "echo hi"],
        {"A": "b"},
    )


def test_a_tenant_switches_power_and_reads_address_and_console(fleet, tenant, account):
    agent = fleet.add("kestrel")
    vm, visitor = fleet.run("vm", by=tenant), Visitor("tenant")
    url = f"/requests/{vm['id']}/"
    agent.api.post(f"agent/guests/{vm['id']}/", {"attempt": 1, "address": "192.0.2.7", "console": "<b>login:"}, 204)
    page = visitor.get(url)
    assert "192.0.2.7" in page.text and "kestrel" not in page.html
    assert (f"{url}stop/" in page.html, f"{url}start/" in page.html) == (True, False)
    assert "Waiting for the host to stop it" in visitor.get(f"{url}stop/").submit().text
    agent.settle()
    assert f"{url}start/" in visitor.get(url).html
    assert "already stopped" in visitor.get(f"{url}stop/").submit().text

    console = visitor.get(f"{url}console/")
    assert "&lt;b&gt;login:" in console.html
    visitor.get(f"{url}console/{re.search(r'[?]have=[0-9a-f]+', console.html)[0]}", 204, HX_Request="true")
    account("rita", projects={"shop": "reader"})
    assert f"{url}console/" not in Visitor("rita").get(url).html
    for path in ("console/", "start/"):
        Visitor("rita").get(url + path, 403)


def test_an_admin_enrols_a_host_with_a_token_shown_once_and_revokes_it(fleet, tenant):
    visitor = Visitor("admin")
    secret = re.search(r"MOORAGE_TOKEN=(\S+)", visitor.get("/join-tokens/new/").submit(name="rack 1").text)[1]
    host = fleet.add("a", token=secret).welcome.host
    tokens = visitor.get("/join-tokens/")
    assert (tokens.names, secret in tokens.html) == (["rack 1"], False)
    assert "simulated" in visitor.get(f"/hosts/{host}/").text
    assert "Credential Revoked" in visitor.get(f"/hosts/{host}/revoke/").submit().text
    assert "no host" in visitor.get("/join-tokens/new/").submit(host="absent").error("host")
    for url in ("/join-tokens/", "/join-tokens/new/", f"/hosts/{host}/revoke/"):
        Visitor("tenant").get(url, 403)
