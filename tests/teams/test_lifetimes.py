import pytest

from scheduler import tasks
from tests.leases.clock import at

pytestmark = pytest.mark.both_databases
DAY = 24


@pytest.fixture
def pass_to(go_to):
    def go(hours):
        go_to(hours)
        tasks.keep_time()

    return go


@pytest.fixture(autouse=True)
def ten_days(clock, admin, tenant):
    admin.host("a", 32)
    admin.patch("projects/shop/", {"max_lifetime": 10 * 86400})


def warnings(api):
    return [event["time"] for event in api.all("events/?prefix=request/") if event["type"] == "expiring"]


def test_it_is_the_default_and_the_ceiling_on_every_way_in(tenant, admin):
    latest = at(8 + 10 * DAY)
    assert tenant.request("plain")["expires_at"] == tenant.request("null", expires_at=None)["expires_at"] == latest
    assert tenant.request("shorter", expires_at=at(9))["expires_at"] == at(9)
    for api in (tenant, admin):
        assert (
            api.request("long", project="shop", expires_at=at(9 + 10 * DAY), expect=400)["code"] == "lifetime_too_long"
        )
    for expiry in (None, at(9 + 10 * DAY)):
        tenant.patch("requests/plain/", {"expires_at": expiry}, 400)
    tenant.post("import/requests/", [{"name": "imported", "vcpus": 1}], 200)
    assert tenant.get("requests/imported/")["expires_at"] == latest


def test_a_new_limit_gives_no_end_to_what_exists(admin, place):
    place("old")
    admin.patch("projects/admin/", {"max_lifetime": 60})
    assert admin.patch("requests/old/", {"name": "older", "expires_at": None})["expires_at"] is None


def test_with_a_lease_it_counts_from_the_start_and_is_cut_back_without_it(tenant, book):
    book("later", 20 * DAY, 40 * DAY, by=tenant)
    assert tenant.request("r", lease="later")["expires_at"] == at(30 * DAY)
    assert tenant.patch("requests/r/", {"lease": None})["expires_at"] == at(8 + 10 * DAY)


def test_warnings_come_a_week_and_a_day_before_and_a_lock_does_not_stop_the_end(tenant, pass_to):
    tenant.request("r", locked=True)
    for hours in (7 + 3 * DAY, 8 + 3 * DAY, 5 * DAY, 8 + 9 * DAY, 9 + 9 * DAY):
        pass_to(hours)
    assert warnings(tenant) == [at(8 + 3 * DAY), at(8 + 9 * DAY)]
    pass_to(8 + 10 * DAY)
    assert tenant.get("requests/r/")["status"] == "REQUESTED_DELETE"


def test_a_short_life_gets_one_warning_and_a_deleted_request_none(tenant, pass_to):
    tenant.request("short", expires_at=at(12))
    tenant.request("gone", expires_at=at(12))
    tenant.delete("requests/gone/", 202)
    for hours in (9, 10, 11):
        pass_to(hours)
    assert warnings(tenant) == [at(10)]


def test_an_extension_renews_the_lifetime_and_its_warnings(tenant, admin, as_tenant, pass_to):
    id = tenant.request("r")["id"]
    assert tenant.post("requests/r/extend/", None, 409)["code"] == "lifetime_too_long"
    pass_to(8 + 9 * DAY)
    assert tenant.post("requests/r/extend/", {"seconds": 3600}, 200)["expires_at"] == at(9 + 10 * DAY)
    assert "Extend" in as_tenant.get(f"/requests/{id}/").text
    as_tenant.post(f"/requests/{id}/extend/", {})
    assert tenant.get("requests/r/")["expires_at"] == at(8 + 19 * DAY)
    pass_to(8 + 12 * DAY)
    assert warnings(tenant) == [at(8 + 9 * DAY), at(8 + 12 * DAY)]
    admin.request("free", expires_at=at(13 * DAY))
    assert admin.post("requests/free/extend/", None, 200)["expires_at"] == at(20 * DAY)


def test_an_extension_cannot_take_room_that_a_lease_was_promised(tenant, place, book):
    place("r", 32, by=tenant, expires_at=at(10))
    book("next", 12, 14, 32)
    tenant.post("requests/r/extend/", None, 409)
    assert tenant.post("requests/r/extend/", {"seconds": 3600}, 200)["expires_at"] == at(11)


@pytest.mark.parametrize(
    ("start", "default", "chosen"), [(8, 8 + 10 * DAY, 8 + 10 * DAY), (35 * DAY, 45 * DAY, 25 * DAY)]
)
def test_moving_a_lease_moves_the_lifetimes_of_its_requests(tenant, book, schedule, start, default, chosen):
    book("later", 20 * DAY, 40 * DAY, by=tenant)
    tenant.request("default", lease="later")
    tenant.request("chosen", lease="later", expires_at=at(25 * DAY))
    tenant.patch("leases/later/", {"start": at(start)})
    schedule()
    assert [each["expires_at"] for each in tenant.all("requests/")] == [at(default), at(chosen)]
