import re
from datetime import timedelta
from html import unescape
from urllib.parse import unquote

import pytest
import yaml
from django.utils import timezone

from tests.openstack.clients import OpenStack
from tests.openstack.site import PASSWORD
from tests.pages.visitor import Visitor


def log_in(method, given, project=None, expect=201):
    auth = {"identity": {"methods": [method], method: given}} | (
        {"scope": {"project": {"name": project}}} if project else {}
    )
    reply = OpenStack("").send("POST", "/identity/v3/auth/tokens", {"auth": auth})
    assert reply.status_code == expect, reply.content
    return OpenStack(reply.get("X-Subject-Token")), reply.json().get("token")


def with_password(password=PASSWORD, **more):
    return log_in("password", {"user": {"name": "both", "domain": {"name": "Default"}, "password": password}}, **more)


@pytest.fixture
def both(account, catalog):
    return account("both", password=PASSWORD, projects={"shop": "member", "lab": "member"})


def test_the_scope_of_a_token_is_where_its_servers_go_and_what_its_lists_show(both, admin):
    (shop, token), (lab, _) = with_password(project="shop"), with_password(project="lab")
    assert (token["project"]["name"], len(token["catalog"])) == ("shop", 5)
    shop.boot("web")
    assert (shop.names(), lab.names(), OpenStack(both.token).names()) == (["web"], [], ["web"])
    assert "Name the project" in OpenStack(both.token).boot("other", 400)
    OpenStack(both.token, root=f"/compute/v2.1/{admin.get('projects/lab/')['id']}/").boot("other")
    assert lab.names() == ["other"]
    with_password(project="admin", expect=401)
    again, rescoped = log_in("token", {"id": shop.token}, "lab")
    assert (again.names(), rescoped["expires_at"]) == (["other"], token["expires_at"])


@pytest.mark.parametrize("change", [{"password": "another-long-password"}, {"active": False}])
def test_a_token_for_a_password_ends_with_it(both, admin, change):
    client, _ = with_password(project="shop")
    client.get("limits")
    admin.patch("users/both/", change)
    client.get("limits", 401)


def test_a_token_ends_after_an_hour_and_cannot_be_altered(both, monkeypatch):
    client, _ = with_password(project="shop")
    OpenStack(client.token[:20] + "A" + client.token[20:]).get("limits", 401)
    monkeypatch.setattr(timezone, "now", lambda now=timezone.now: now() + timedelta(minutes=61))
    client.get("limits", 401)


def test_a_token_for_an_api_token_keeps_its_limits_and_ends_with_it(both):
    source = both.post("tokens/", {"read_only": True})
    client, token = log_in("application_credential", {"id": f"{source['id']}@lab", "secret": source["token"]})
    assert token["project"]["name"] == "lab" and "read-only" in client.boot("web", 403)
    both.delete(f"tokens/{source['id']}/")
    client.get("limits", 401)


def test_wrong_passwords_count_towards_the_lockout_and_are_not_stored(both):
    from axes.models import AccessAttempt

    for _ in range(4):
        with_password("a-wrong-password", expect=401)
    with_password("a-wrong-password", expect=429), with_password(expect=429)
    assert "a-wrong-password" not in str(list(AccessAttempt.objects.values()))


def test_the_tokens_page_offers_a_clouds_yaml_that_logs_in(both):
    visitor = Visitor("both")
    plain = yaml.safe_load(visitor.client.get("/tokens/clouds.yaml").content)["clouds"]
    assert plain["moorage-lab"]["auth"].items() >= {"username": "both", "project_name": "lab"}.items()
    page = visitor.get("/tokens/new/").submit(name="laptop")
    auth = yaml.safe_load(unquote(unescape(re.search(r'href="data:[^,]*,([^"]*)"', page.html)[1])))["clouds"][
        "moorage-shop"
    ]["auth"]
    given = {"id": auth["application_credential_id"], "secret": auth["application_credential_secret"]}
    assert (auth["auth_url"], log_in("application_credential", given)[1]["project"]["name"]) == (
        "http://testserver/identity/v3",
        "shop",
    )
