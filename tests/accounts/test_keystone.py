"""Against OpenStack's own Keystone, on loopback."""

import grp
import os
import pwd
import socket
import subprocess
import time
from uuid import uuid4

import httpx
import pytest

from portal.accounts import keystone as ours
from tests.installation import Installation
from tests.openstack.clients import OpenStack
from tests.openstack.site import CATALOG
from tests.parts import free_port, stop
from tests.placement.clients import Placement

PASSWORD = "a-test-password"
CONFIG = """
[DEFAULT]
log_file = {folder}/log
[database]
connection = sqlite:///{folder}/keystone.db
sqlite_synchronous = false
[fernet_tokens]
key_repository = {folder}/keys
[fernet_receipts]
key_repository = {folder}/keys
[credential]
key_repository = {folder}/keys
[identity]
password_hash_rounds = 4
"""
# What Blazar and Zun do: log in with keystoneauth, and find Placement in the catalog.
CLIENT = """
import sys
from keystoneauth1 import adapter, identity, session
auth = identity.Password(sys.argv[1], username="blazar", password=sys.argv[2], project_name="admin",
                         user_domain_id="default", project_domain_id="default")
placement = adapter.Adapter(session.Session(auth), service_type="placement", default_microversion="1.29")
print(placement.post("/resource_providers", json={"name": "blazar_host-1"}).status_code)
"""
NOVA = """
import sys
from nova import config, context, objects
objects.register_all()
from nova.scheduler.client import report
config.parse_args(["nova"], default_config_files=[sys.argv[1]], configure_db=False, init_rpc=False)
client, admin = report.SchedulerReportClient(), context.get_admin_context()
client.aggregate_add_host(admin, sys.argv[2], host_name="joins")
client.aggregate_remove_host(admin, sys.argv[2], "leaves")
"""


class Keystone:
    def __init__(self, url):
        self.url, self.http = url, httpx.Client(base_url=f"{url}/v3", timeout=120, trust_env=False)
        self.http.headers["X-Auth-Token"] = self.token("admin")

    def token(self, user, scope="project"):
        default = {"id": "default"}
        credential = {"user": {"name": user, "domain": default, "password": PASSWORD}}
        scopes = {"project": {"name": "admin", "domain": default}, "domain": default, "system": {"all": True}}
        auth = {"identity": {"methods": ["password"], "password": credential}}
        reply = self.http.post(
            "/auth/tokens", json={"auth": auth | {"scope": {scope: scopes[scope]} if scope else "unscoped"}}
        )
        return reply.raise_for_status().headers["X-Subject-Token"]

    def create(self, kind, **fields):
        return self.http.post(f"/{kind}s", json={kind: fields}).raise_for_status().json()[kind]["id"]

    def user(self, name, role, scope="project"):
        """Returns a token of the new user."""
        ids = {
            kind: self.http.get(f"/{kind}s", params={"name": wanted}).json()[f"{kind}s"][0]["id"]
            for kind, wanted in {"role": role, "project": "admin", "domain": "Default"}.items()
        }
        user = self.create("user", name=name, password=PASSWORD)
        self.http.put(f"/{scope}s/{ids[scope]}/users/{user}/roles/{ids['role']}").raise_for_status()
        return self.token(name, scope)


@pytest.fixture(scope="module")
def keystone(peers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keystone")
    (folder / "keystone.conf").write_text(CONFIG.format(folder=folder))
    owner = ["--keystone-user", pwd.getpwuid(os.getuid())[0], "--keystone-group", grp.getgrgid(os.getgid())[0]]
    manage = [peers / "bin/keystone-manage", "--config-file", folder / "keystone.conf"]
    for step in (["db_sync"], ["fernet_setup", *owner], ["bootstrap", "--bootstrap-password", PASSWORD]):
        subprocess.run([*manage, *step], check=True, cwd=folder)
    # Keystone would take gunicorn's arguments for its own.
    (folder / "site_wsgi.py").write_text("import sys\ndel sys.argv[1:]\nfrom keystone.wsgi.api import application\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = subprocess.Popen(
            [peers / "bin/gunicorn", f"--bind=fd://{listener.fileno()}", "--timeout=120", "site_wsgi"],
            env=os.environ | {"OS_KEYSTONE_CONFIG_DIR": str(folder), "HOME": str(folder)},
            pass_fds=[listener.fileno()],
            cwd=folder,
        )
        try:
            yield Keystone(f"http://127.0.0.1:{listener.getsockname()[1]}")
        finally:
            stop(process)


@pytest.fixture(autouse=True)
def configured(settings, keystone, db):
    settings.KEYSTONE_URL = keystone.url


def status_for(token):
    return Placement.in_process(token).send("GET", "resource_providers").status_code


@pytest.fixture(scope="module")
def embedded(keystone, tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("moorage"), KEYSTONE_URL=f"{keystone.url}/v3/") as installation:
        installation.serve()
        yield installation


def test_keystoneauth_logs_in_finds_us_in_the_catalog_and_writes(keystone, peers, embedded):
    keystone.user("blazar", "service")
    service = keystone.create("service", type="placement", name="moorage")
    keystone.create("endpoint", service_id=service, interface="public", url=f"{embedded.url}/placement")
    client = subprocess.run([peers / "bin/python", "-c", CLIENT, keystone.url + "/v3", PASSWORD], capture_output=True)
    assert client.stdout.strip() == b"200", client.stderr
    assert "blazar@Default (Keystone)" in [entry["actor"] for entry in embedded.api.all("audit/")]


def test_novas_client_changes_the_members_of_an_aggregate_that_has_metadata(keystone, peers, embedded, tmp_path):
    keystone.user("nova", "service")
    for name in ("joins", "leaves"):
        embedded.api.host(name)
    aggregate = embedded.api.aggregate("east", ["leaves"], {"availability_zone": "east"})
    login = {"auth_type": "password", "auth_url": f"{keystone.url}/v3", "username": "nova", "password": PASSWORD}
    login |= {"project_name": "admin", "user_domain_id": "default", "project_domain_id": "default"}
    login["endpoint_override"] = f"{embedded.url}/placement"
    (tmp_path / "nova.conf").write_text("[placement]\n" + "".join(f"{key} = {value}\n" for key, value in login.items()))
    nova = subprocess.run(
        [peers / "bin/python", "-c", NOVA, tmp_path / "nova.conf", aggregate["id"]], capture_output=True
    )
    assert nova.returncode == 0, nova.stderr.decode()
    assert embedded.api.get("aggregates/east/")["hosts"] == ["joins"]


def test_only_admins_and_services_of_the_cloud_get_in(keystone, settings, placement):
    assert [status_for(keystone.token("admin", scope)) for scope in ("project", "system", None)] == [200, 200, 403]
    assert status_for(keystone.user("tenant", "member")) == 403
    assert status_for(keystone.user("domain-admin", "admin", "domain")) == 403
    assert status_for(placement.token) == 200
    settings.KEYSTONE_ROLES = ["Member"]
    assert status_for(keystone.token("tenant")) == 200


def test_keystones_users_use_the_compute_api_in_the_project_of_the_same_name(keystone, admin, tenant):
    admin.post("apply/", {kind: CATALOG[kind] for kind in ("flavors", "images")}, 200)
    roles = {"boots": "member", "looks": "reader"}
    member, reader = (OpenStack(keystone.user(name, role)) for name, role in roles.items())
    member.post("os-keypairs", {"keypair": {"name": "laptop"}}, 201)
    id = member.boot("web", key_name="laptop")
    OpenStack(tenant.token).boot("another-projects")
    assert (reader.names(), reader.server(id)["key_name"], admin.get("requests/web/")["project"]) == (
        ["web"],
        "laptop",
        "admin",
    )
    reader.delete(f"servers/{id}", 403), member.get("os-aggregates", 403)
    OpenStack(keystone.token("admin")).post("os-aggregates", {"aggregate": {"name": "fast"}})
    assert OpenStack(keystone.user("rules-a-domain", "admin", "domain")).names("all_tenants") == []


def test_a_keystone_token_does_not_open_our_own_api(keystone):
    api = Placement.in_process("").api
    assert api.call("GET", "hosts/", headers={"Authorization": f"Bearer {keystone.token('admin')}"}).status_code == 401


@pytest.mark.parametrize("token", ["", "wrong", "gAAAAA" + "x" * 200, "é", "x" * 9000], ids=len)
def test_a_bad_token_gets_401_and_keystones_address(keystone, token, caplog):
    reply = Placement.in_process(token).send("GET", "traits")
    assert (reply.status_code, reply["WWW-Authenticate"]) == (401, f'Keystone uri="{keystone.url}"')
    assert "MOORAGE_KEYSTONE_URL" not in caplog.text


def test_a_wrong_address_is_named_in_the_log(keystone, settings, caplog):
    settings.KEYSTONE_URL = f"{keystone.url}/identity"
    assert status_for(token := keystone.token("admin")) == 401
    assert "/identity/v3/auth/tokens?nocatalog answered 404. Check MOORAGE_KEYSTONE_URL" in caplog.text
    assert token not in caplog.text


@pytest.mark.parametrize("clock_set_back", [0, 3600])
def test_a_revoked_token_stops_working_when_its_cache_entry_ends(keystone, settings, monkeypatch, clock_set_back):
    settings.KEYSTONE_CACHE_SECONDS = 0.2
    token = keystone.user(f"revoked-{clock_set_back}", "service")
    assert status_for(token) == 200
    keystone.http.delete("/auth/tokens", headers={"X-Subject-Token": token}).raise_for_status()
    time.sleep(0.2)
    monkeypatch.setattr(time, "time", lambda now=time.time: now() - clock_set_back)
    assert status_for(token) == 401


def test_with_keystone_away_known_tokens_work_and_new_ones_get_503(keystone, settings, placement):
    assert status_for(known := keystone.token("admin")) == 200
    settings.KEYSTONE_URL = f"http://127.0.0.1:{free_port()}"
    assert [status_for(token) for token in (known, placement.token, uuid4().hex)] == [200, 200, 503]
    assert ours.actor_of("moorage_revoked") is None
