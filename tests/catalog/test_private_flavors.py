from datetime import UTC, datetime, timedelta

import pytest

pytestmark = pytest.mark.both_databases


@pytest.fixture
def outsider(admin, tenant, account):
    admin.post("flavors/", {"name": "secret", "resources": {"VCPU": 1}, "public": False, "projects": ["shop"]})
    return account("outsider", projects={"lab": "member"})


def test_another_project_can_neither_see_nor_use_one(admin, outsider, place):
    admin.host("a")
    place("big", 5, by=outsider), place("web", 2, by=outsider)
    end = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    for path, body in {
        "requests/": {"flavor": "secret"},
        "explain/": {"flavor": "secret"},
        "leases/": {"name": "l", "flavor": "secret", "end": end},
        "requests/web/move/": {"flavor": "secret"},
    }.items():
        assert "There is no flavor" in outsider.post(path, body, 400)["detail"], path
    for path in ("flavors/", "events/?after=0", "export/flavors/", "requests/big/fixes/"):
        assert b"secret" not in outsider.call("GET", path).content, path


def test_it_is_for_the_project_and_not_for_its_members(outsider, account, tenant):
    both = account("both", projects={"shop": "member", "lab": "member"})
    (
        both.request("web", flavor="secret", project="shop"),
        both.request("web", flavor="secret", project="lab", expect=400),
    )
    assert tenant.get("flavors/secret/")["projects"] is None


def test_each_project_hears_of_it_also_as_it_loses_it_and_requests_keep_their_size(admin, tenant, outsider, schedule):
    tenant.request("web", flavor="secret")
    admin.patch("flavors/secret/", {"projects": ["lab"]})
    assert [[event["type"] for event in each.all("events/?prefix=flavor/")] for each in (tenant, outsider)] == [
        ["created", "updated"],
        ["updated"],
    ]
    admin.host("a"), schedule()
    assert tenant.get("requests/web/")["status"] == "SCHEDULED_DEPLOY" and tenant.all("flavors/") == []
    assert "public" in admin.patch("flavors/secret/", {"public": True, "projects": ["lab"]}, 400)["detail"]
    assert admin.patch("flavors/secret/", {"public": True})["projects"] == []


def test_the_form_makes_it_private_and_keeps_it_so(admin, tenant, as_admin):
    as_admin.get("/flavors/new/").submit(name="secret", resources={"VCPU": 1}, private=True, projects="shop")
    as_admin.get(f"/flavors/{admin.get('flavors/secret/')['id']}/edit/").submit(description="For the shop")
    assert (
        admin.get("flavors/secret/").items()
        >= {"public": False, "projects": ["shop"], "description": "For the shop"}.items()
    )
