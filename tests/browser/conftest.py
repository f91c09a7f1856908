"""Each module gets a real `moorage up` and a Chromium. Its tests share them, so each uses names of its own."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.chromium import chromium, log_in
from tests.installation import Installation

PASSWORD = "a-password-for-tests"
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Has the users admin and tenant, who is a member of the project shop. `site.api` is the admin's REST client."""
    with Installation(tmp_path_factory.mktemp("site")) as installation:
        installation.serve()
        installation.api.patch("users/admin/", {"password": PASSWORD})
        installation.api.post("projects/", {"name": "shop"})
        installation.api.post("users/", {"name": "tenant", "password": PASSWORD, "projects": {"shop": "member"}})
        yield installation
        assert "Traceback" not in installation.log()


# Not for the session: while Playwright's event loop runs, Django refuses to reach the database from this thread.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def logins():
    return {}


@pytest.fixture
def visit(site, browser, logins):
    """visit("tenant", "/requests/") opens a fresh browser. A script error or a breach of the CSP fails the test."""
    contexts, problems = [], []

    def open_page(user, path=None, **options):
        contexts.append(browser.new_context(base_url=site.url, storage_state=logins.get(user), **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        page.on("request", lambda sent: sent.url.startswith((site.url, "data:")) or problems.append(sent.url))
        if user not in logins:
            log_in(page, user, PASSWORD)
            logins[user] = page.context.storage_state()
        if path:
            page.goto(path)
            expect(page.locator("#connection")).to_have_text("Live")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture
def check_access():
    """Fails on anything that axe-core rates serious or critical in the page as it is now."""

    def check(page, only=None):
        options = {"resultTypes": ["violations"]} | ({"runOnly": only} if only else {})
        violations = Axe().run(page, options=options).response["violations"]
        serious = [each for each in violations if each["impact"] in ("serious", "critical")]
        found = [(each["id"], node["html"], node["failureSummary"]) for each in serious for node in each["nodes"][:3]]
        assert found == [], page.url

    return check
