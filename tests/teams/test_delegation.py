import pytest
from django.core.exceptions import ImproperlyConfigured

from portal.operations import options
from tests.pages.visitor import Visitor

pytestmark = pytest.mark.both_databases
MEMBERS = "projects/shop/members/"


def roles(api):
    return {each["user"]: each["role"] for each in api.get(MEMBERS)["results"]}


def test_a_manager_adds_changes_and_removes_members(manager, account):
    ann = account("ann")
    manager.post(MEMBERS, {"user": "ann"})
    ann.request("hers")
    manager.post(MEMBERS, {"user": "ann", "role": "reader"})
    ann.request("another", expect=403)
    assert roles(manager) == {"ann": "reader", "boss": "manager", "tenant": "member"}
    manager.delete(f"{MEMBERS}ann/")
    ann.get("requests/hers/", 404)
    assert manager.get("requests/hers/")["owner"] == "ann"


def test_a_manager_reaches_no_limit_no_other_project_and_no_account(manager, account, tenant):
    account("other", projects={"lab": "member"})
    account("watcher", "operator")
    for change in ({"quota": None}, {"approval_above": {}}, {"max_lifetime": None}, {"max_priority": 5}):
        manager.patch("projects/shop/", change, 403)
    manager.post("projects/lab/members/", {"user": "boss"}, 404)
    manager.patch("users/boss/", {"role": "admin"}, 403)
    manager.post(MEMBERS, {"user": "watcher"}, 400)
    assert manager.post(MEMBERS, {"user": "other"}).keys() == {"user", "user_id", "role"}
    assert [user["name"] for user in manager.all("users/")] == ["boss"]
    tenant.post(MEMBERS, {"user": "tenant", "role": "manager"}, 403)
    tenant.delete(f"{MEMBERS}boss/", 403)


def test_anyone_may_leave_but_the_last_manager(manager, tenant, admin):
    assert manager.delete(f"{MEMBERS}boss/", 409)["code"] == "last_manager"
    tenant.delete(f"{MEMBERS}tenant/")
    admin.delete(f"{MEMBERS}boss/")
    assert roles(admin) == {}


def test_a_manager_reads_the_projects_audit_trail_without_its_hosts(manager, tenant, admin, place):
    admin.host("secret-host", 64)
    place("web", by=admin, project="shop", candidate_hosts=["secret-host"])
    admin.report("web", "RUNNING")
    admin.post("requests/web/move/", {"host": "a"})
    place("not-theirs")
    entries = manager.all("audit/")
    assert {"created", "placed", "began to migrate"} <= {e["verb"] for e in entries if e["object_name"] == "web"}
    assert {"members": {"boss": "manager"}} in [entry["after"] for entry in entries]
    page = Visitor("boss").get("/audit/")
    assert "began to migrate" in page.text
    for secret in ("secret-host", admin.get("hosts/secret-host/")["id"], "not-theirs"):
        assert secret not in f"{entries} {page.html}"
    tenant.get("audit/", 403)


def test_a_new_project_gets_the_default_quota_unless_it_is_given_one(admin, settings):
    settings.DEFAULT_QUOTA = {"VCPU": 20, "requests": 5}
    assert admin.post("projects/", {"name": "a"})["quota"] == {"VCPU": 20, "requests": 5}
    assert admin.post("projects/", {"name": "b", "quota": {"VCPU": 1}})["quota"] == {"VCPU": 1}
    assert admin.post("projects/", {"name": "c", "quota": None})["quota"] == {}
    assert admin.patch("projects/c/", {"share": 2})["quota"] == {}


def test_a_bad_default_quota_is_refused_by_name(monkeypatch):
    monkeypatch.setenv("MOORAGE_DEFAULT_QUOTA", "requests=5, VCPU = 20")
    assert options.limits("DEFAULT_QUOTA") == {"requests": 5, "VCPU": 20}
    monkeypatch.setenv("MOORAGE_DEFAULT_QUOTA", "cpus=20")
    with pytest.raises(ImproperlyConfigured, match="not 'cpus=20'"):
        options.limits("DEFAULT_QUOTA")


def test_a_member_asks_for_quota_and_only_an_admin_grants_it(manager, tenant, admin):
    admin.patch("projects/shop/", {"quota": {"VCPU": 4, "requests": 2}})
    tenant.post("approvals/", {"quota": {"VCPU": 4, "DISK_GB": 5}}, 400)
    first = tenant.post("approvals/", {"quota": {"VCPU": 100}})
    asked = tenant.post("approvals/", {"quota": {"VCPU": 8, "requests": 3}, "message": "for the sale"})
    admin.post(f"approvals/{first['id']}/approve/", {}, 409)
    manager.post(f"approvals/{asked['id']}/approve/", {}, 403)
    admin.patch("projects/shop/", {"quota": {"VCPU": 4, "requests": 10}})
    admin.post(f"approvals/{asked['id']}/approve/", None, 200)
    assert tenant.get("projects/shop/")["quota"] == {"VCPU": 8, "requests": 10}
    declined = tenant.post("approvals/", {"quota": {"VCPU": 9}})
    admin.post(f"approvals/{declined['id']}/reject/", {"reason": "Next year."}, 200)
    assert tenant.get(f"approvals/{declined['id']}/")["reason"] == "Next year."
    assert tenant.get("projects/shop/")["quota"]["VCPU"] == 8


def test_the_new_settings_of_a_project_travel_through_a_file(manager, admin):
    admin.patch("projects/shop/", {"approval_above": {"VCPU": 8, "PGPU": 0}, "max_lifetime": 86400})
    exported = admin.call("GET", "export/projects/").content
    admin.patch("projects/shop/", {"approval_above": None, "max_lifetime": None})
    admin.post("import/projects/", exported, 200, {"Content-Type": "text/csv"})
    project = admin.get("projects/shop/")
    assert (project["approval_above"], project["max_lifetime"]) == ({"PGPU": 0, "VCPU": 8}, 86400)


def test_a_tenant_who_uses_none_of_it_has_no_new_entry_and_no_bell(as_tenant):
    frame = as_tenant.get("/").html.partition("<main")[0].partition('class="menu"')[0]
    assert "/requests/" in frame
    assert [
        path for path in ("approvals", "usage", "webhooks", "audit", "notices") if f'href="/{path}/"' in frame
    ] == []
