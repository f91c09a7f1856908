from playwright.sync_api import expect


def test_a_booking_at_utc_plus_4_is_stored_in_utc_and_shown_with_its_zone(site, visit, check_access):
    site.api.host("only")
    page = visit("tenant", "/leases/new/", timezone_id="Asia/Dubai")
    page.select_option("[name=unit]", "hosts")
    page.get_by_label("Start (Asia/Dubai)").fill("2099-03-03T14:00")
    page.get_by_label("End (Asia/Dubai)").fill("2099-03-03T15:00")
    page.fill("[name=name]", "gulf")
    expect(page.locator("#verdict")).to_contain_text("Free for that time")
    page.get_by_role("button", name="Reserve").click()
    expect(page.locator("#lease")).to_contain_text("2099-03-03 14:00:00 UTC+04")
    check_access(page)
    assert site.api.get("leases/gulf/")["start"] == "2099-03-03T10:00:00Z"

    timeline = visit("admin", "/leases/timeline/?day=2099-03-03&days=1&project=shop&unit=hosts&count=1")
    overlapping = {"start": "2099-03-03T10:30:00Z", "end": "2099-03-03T11:30:00Z", "whole_hosts": True}
    assert site.api.post("leases/", overlapping, 409)["earliest_start"] == "2099-03-03T11:00:00Z"
    check_access(timeline)
    site.api.patch("hosts/only/", {"enabled": False})
    expect(timeline.locator("#gantt .gantt-bar")).to_contain_text("gulf whole, degraded")
