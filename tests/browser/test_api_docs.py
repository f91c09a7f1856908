from playwright.sync_api import expect


def test_the_reference_loads_under_the_csp_and_makes_calls_as_the_user(site, visit):
    page = visit("tenant")
    page.goto("/api/docs/#/tokens/tokens_create")
    page.get_by_role("button", name="Try it out").click()
    page.locator("textarea.body-param__text").fill('{"name": "from the reference"}')
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table tbody .response-col_status")).to_have_text("201")
    assert [token["name"] for token in site.api.all("tokens/?user=tenant")] == ["from the reference"]
