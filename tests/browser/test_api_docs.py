from playwright.sync_api import expect


def test_the_reference_loads_under_the_csp_and_makes_calls_as_the_user(site, visit):
    page = visit("tenant")
    page.goto("/api/docs/#/tokens/tokens_create")
    page.get_by_role("button", name="Try it out").click()
    page.locator("textarea.body-param__text").fill('{"name": "from the reference"}')
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table tbody .response-col_status")).to_have_text("201")
    assert [token["name"] for token in site.api.all("tokens/?user=tenant")] == ["from the reference"]


def test_an_operation_or_a_schema_is_opened_from_its_own_part_of_the_document(site, visit):
    page = visit("tenant")
    page.goto("/api/docs/#/hosts/hosts_list")
    example = page.locator(".responses-table [data-code='200'] .example")
    expect(example).to_contain_text("allocation_ratio")  # It is behind several references.
    page.get_by_role("button", name="Schemas").click()
    schema = page.locator(".models .json-schema-2020-12", has=page.get_by_text("Applied", exact=True))
    schema.get_by_role("button", name="Expand all").first.click()
    expect(schema).to_contain_text("unchanged")
    expect(page.locator(".errors-wrapper")).to_have_count(0)

    part = page.evaluate("async () => partOf(await (await fetch(schema)).json(), ['paths', '/api/v1/tokens/', 'post'])")
    assert list(part["paths"]) == ["/api/v1/tokens/"]
    assert "NewToken" in part["components"]["schemas"]
    assert "NewHost" not in part["components"]["schemas"]
