from playwright.sync_api import expect

from tests.browser.conftest import PASSWORD


def test_the_bell_rings_and_a_double_click_approves_once(site, visit, check_access):
    site.api.host("a", 32)
    site.api.patch("projects/shop/", {"approval_above": {"VCPU": 8}})
    site.api.post("users/", {"name": "boss", "password": PASSWORD, "projects": {"shop": "manager"}})
    page = visit("boss", "/")
    expect(page.locator("#bell a")).to_have_count(0)
    site.api.request("big", 16, project="shop")
    page.get_by_role("link", name="Notices: 1 unread").click()
    page.get_by_role("link", name="The request big in shop awaits your approval.").click()
    expect(page.locator("#outlook")).to_have_text("It would fit now.")
    check_access(page)
    page.get_by_role("button", name="Approve").dblclick()
    expect(page.locator("h1")).to_contain_text("Approved")
    site.wait_for("requests/big/", status="SCHEDULED_DEPLOY")
    assert len(site.api.all("audit/?verb=approved")) == 1
    page.goto("/usage/")
    expect(page.locator("time-chart canvas")).to_be_visible()
    check_access(page)


def test_on_a_phone_a_rows_buttons_need_no_sideways_scroll(site, visit):
    site.api.post("projects/", {"name": "phones", "approval_above": {"VCPU": 1}})
    site.api.post("users/", {"name": "asker", "projects": {"phones": "member"}})
    site.client(site.api.post("tokens/", {"user": "asker"})["token"]).request("search-index", 4)
    page = visit("admin", "/approvals/?project=phones", viewport={"width": 390, "height": 800})
    expect(page.locator("tbody").get_by_role("button", name="Approve")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("link", name="search-index")).to_be_in_viewport(ratio=1)
    expect(page.get_by_text("4 VCPU")).to_be_in_viewport(ratio=1)


def test_a_slow_double_click_does_not_approve_the_row_that_moves_up(site, visit):
    site.api.post("projects/", {"name": "clicks", "approval_above": {"VCPU": 1}})
    site.api.post("users/", {"name": "clicker", "projects": {"clicks": "member"}})
    asker = site.client(site.api.post("tokens/", {"user": "clicker"})["token"])
    asker.request("older", 2), asker.request("newer", 2)
    page = visit("admin", "/approvals/?project=clicks&status=PENDING")
    approve = page.locator("tbody").get_by_role("button", name="Approve")
    with page.expect_event("load"):
        approve.first.click()
    expect(approve).to_have_count(1)
    approve.hover()
    page.mouse.down(click_count=2), page.mouse.up(click_count=2)
    expect(page.locator(".htmx-request")).to_have_count(0)
    assert [each["name"] for each in site.api.all("approvals/?project=clicks&status=PENDING")] == ["older"]
