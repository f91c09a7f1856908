import re
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.db.models import F
from django.test import Client
from django.utils import timezone

from portal.accounts.models import Token
from tests.clients import PUBLIC_KEY, Api
from tests.pages.visitor import Visitor

OLD, NEW = "the-old-password", "the-new-password"
# What ssh-keygen -l prints for PUBLIC_KEY.
FINGERPRINT = "SHA256:my2byVaAlra1uXiqalcFwNP+su8lpx4i9dKky2zTKCY"


@pytest.fixture
def ann(account):
    return account("ann", password=OLD, projects={"shop": "member"})


def log_in(password, name="ann", address="192.0.2.1", **more):
    return Client(REMOTE_ADDR=address).post("/login/", {"username": name, "password": password, **more})


def test_a_login_goes_on_to_the_page_that_was_asked_for_but_not_to_another_site(ann):
    assert log_in(OLD, next="/requests/").url == "/requests/"
    assert log_in(OLD, next="https://example.org/").url == "/"


def test_a_wrong_name_a_wrong_password_and_an_inactive_user_look_alike(ann, account):
    account("gone", password=OLD, active=False)
    for response in (log_in("wrong"), log_in(OLD, "nobody"), log_in(OLD, "gone")):
        assert "The user name or password is wrong." in response.text


def test_five_wrong_passwords_lock_that_name_at_that_address_for_a_while(ann):
    assert [log_in("wrong").status_code for _ in range(5)] == [200, 200, 200, 200, 429]
    locked = log_in(OLD, " ann ")
    assert (locked.status_code, locked["Retry-After"]) == (429, "300")
    assert "Try again in 5 minutes" in locked.text
    assert log_in(OLD, address="192.0.2.2").status_code == 302
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=6))
    assert log_in(OLD).status_code == 302


def test_a_new_password_from_an_admin_ends_a_lockout(ann, admin):
    assert [log_in("wrong").status_code for _ in range(5)][-1] == 429
    admin.patch("users/ann/", {"password": NEW})
    assert log_in(NEW).status_code == 302


def test_logging_out_ends_the_session_and_tells_its_sockets(ann, admin):
    visitor = Visitor("ann")
    assert visitor.post("/logout/", {}).url == "/login/"
    assert visitor.get("/requests/").url.startswith("/login/")
    assert admin.all("events/?prefix=user/")[-1]["type"] == "access"


def test_changing_a_password_keeps_this_browser_and_logs_out_the_others(ann):
    here, elsewhere = Visitor("ann"), Visitor("ann")
    form = here.get("/password/")
    assert "not your current" in form.submit(current="a-near-miss", new=NEW, again=NEW).error("current")
    assert not re.search(f"a-near-miss|{NEW}", AccessAttempt.objects.get().post_data)
    assert "differ" in form.submit(current=OLD, new=NEW, again="other").error("again")
    assert "too common" in form.submit(current=OLD, new="password", again="password").error("new")
    assert form.submit(current=OLD, new=NEW, again=NEW).url == "/"
    assert elsewhere.get("/").url.startswith("/login/")
    assert (log_in(OLD).status_code, log_in(NEW).status_code) == (200, 302)


def test_guessing_the_current_password_by_rest_is_throttled_too(ann):
    ann.post("password/", {"current": OLD, "new": NEW}, 204)
    tries = [ann.call("POST", "password/", {"current": OLD, "new": NEW}) for _ in range(5)]
    assert [response.status_code for response in tries] == [400, 400, 400, 400, 429]
    assert ann.post("password/", {"current": NEW, "new": OLD}, 429)["code"] == "locked_out"


def test_an_admin_adds_a_user_and_changes_their_role_and_projects(as_admin, admin, tenant):
    form = as_admin.get("/users/new/")
    assert "too short" in form.submit(name="bob", password="x1").error("password")
    url = form.submit(name="bob", password=NEW, project="shop").url
    assert as_admin.get(f"{url}edit/").submit(role="operator").saved
    assert log_in(NEW, "bob").status_code == 302
    assert as_admin.get(f"{url}projects/?project=shop").submit(role="reader").saved
    project_id = admin.get("projects/admin/")["id"]
    members = as_admin.get(f"/projects/{project_id}/members/new/").submit(user="bob")
    assert "admin Member Change role Remove bob Member" in members.text
    assert admin.get("users/bob/")["projects"] == {"shop": "reader", "admin": "member"}
    assert as_admin.get(f"{url}projects/{project_id}/leave/").submit().saved
    bob = admin.get("users/bob/")
    assert (bob["role"], bob["projects"]) == ("operator", {"shop": "reader"})


def test_deactivating_stops_tokens_and_sessions_but_never_the_last_admin(as_admin, admin, as_tenant, tenant):
    def deactivate(name):
        return as_admin.post("/users/", {"bulk": "Deactivate", "picked": admin.get(f"users/{name}/")["id"]}).submit()

    assert "no active admin" in deactivate("admin").text
    assert deactivate("tenant").saved
    tenant.get("requests/", 401)
    assert as_tenant.get("/").url.startswith("/login/")


def test_a_token_is_shown_once_and_can_be_read_only_expire_and_be_revoked(as_tenant):
    issued = as_tenant.get("/tokens/new/").submit(name="ci", read_only="on")
    secret = re.search(r"moorage_[\w-]+", issued.html)[0]
    api, token = Api.in_process(secret), Token.objects.get(name="ci")
    assert secret not in as_tenant.get("/tokens/").html + str(as_tenant.client.cookies)
    assert api.all("requests/") == []
    assert api.request("a", expect=403)["code"] == "read_only_token"
    assert timedelta(days=89) < token.expires_at - timezone.now() <= timedelta(days=90)
    Token.objects.filter(id=token.id).update(expires_at=timezone.now())
    api.get("requests/", 401)
    assert "Expired" in as_tenant.get("/tokens/?q=ci").rows[0][3]
    assert as_tenant.get(f"/tokens/{token.id}/revoke/").submit().names == ["token"]


def test_a_saved_ssh_key_goes_onto_new_vms(as_tenant, tenant, admin):
    form = as_tenant.get("/ssh-keys/new/")
    assert "private key" in form.submit(public_key="-----BEGIN OPENSSH PRIVATE KEY-----").error("public_key")
    assert form.submit(public_key=PUBLIC_KEY + "\n").rows[0][:3] == ["laptop", "ssh-ed25519", FINGERPRINT]
    assert "already saved as 'laptop'" in form.submit(public_key=PUBLIC_KEY, name="again").error("public_key")
    assert as_tenant.get("/requests/new/").submit(name="vm", resources={"VCPU": 1}).saved
    key = tenant.patch("ssh-keys/laptop/", {"name": "old laptop"})
    assert as_tenant.get(f"/ssh-keys/{key['id']}/delete/").submit().saved
    assert (tenant.all("ssh-keys/"), tenant.get("requests/vm/")["ssh_keys"]) == ([], [PUBLIC_KEY])
