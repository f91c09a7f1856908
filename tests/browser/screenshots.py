"""Takes the screenshots in docs/images/ from a running demo: python -m tests.browser.screenshots [MINUTES]

It first sends and deletes requests for 15 minutes, so that the charts have something to show.
"""

import math
import random
import sys
import tempfile
import time
from pathlib import Path

from tests.browser.chromium import chromium, log_in
from tests.installation import Installation
from tests.parts import eventually

IMAGES = Path(__file__).parents[2] / "docs/images"
PASSWORD = "only-for-screenshots"
KEPT_ALIVE = 20


def send_traffic(api, minutes):
    rng, alive, deadline = random.Random(1), [], time.monotonic() + 60 * minutes
    while (left := deadline - time.monotonic()) > 0:
        flavor, project = rng.choices([("small", "analytics"), ("large", "analytics"), ("gpu.l4", "admin")], [6, 3, 1])[
            0
        ]
        alive.append(api.post("requests/", {"project": project, "flavor": flavor, "image": "debian-12"})["id"])
        if len(alive) > KEPT_ALIVE:
            api.delete(f"requests/{alive.pop(0)}/", 202)
        time.sleep(rng.expovariate(1) * (4 + 2.5 * math.sin(left / 60)))


def open_page(browser, site, user, **options):
    page = browser.new_context(base_url=site.url, viewport={"width": 1440, "height": 900}, **options).new_page()
    page.set_default_timeout(120_000)
    log_in(page, user, PASSWORD)
    return page


def save(page, name, path=None):
    if path:
        page.goto(path)
    page.wait_for_selector("#connection.tone-green")
    page.wait_for_timeout(1500)
    page.screenshot(path=IMAGES / f"{name}.png")


def main(minutes=15):
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as site:
        site.serve("up", "--demo")
        eventually(lambda: "tenant" in site.log(), 120)
        for user in ("admin", "tenant"):
            site.api.patch(f"users/{user}/", {"password": PASSWORD})
        send_traffic(site.api, float(minutes))
        with chromium() as browser:
            save(open_page(browser, site, "admin", color_scheme="dark"), "hosts-dark", "/hosts/?sort=-memory")
            admin = open_page(browser, site, "admin")
            save(admin, "dashboard", "/?period=15m")
            save(admin, "queue", "/queue/")
            save(admin, "explanation", "/open/request/?name=train-10")
            admin.goto("/open/aggregate/?name=ssd")
            admin.get_by_role("button", name="Edit metadata").click()
            admin.locator("#metadata-form").get_by_label("Key").fill("cpu_allocation_ratio")
            admin.locator("#metadata-form").get_by_label("Value").fill("1")
            admin.get_by_role("button", name="Review the impact").click()
            admin.wait_for_selector("[data-review]")
            save(admin, "impact")
            tenant = open_page(browser, site, "tenant")
            tenant.goto("/requests/new/?flavor=large&image=debian-12")
            tenant.get_by_label("Name", exact=True).fill("checkout")
            tenant.get_by_label("How many").fill("12")
            tenant.get_by_text("All 12 fit now").wait_for()
            save(tenant, "request-form")


if __name__ == "__main__":
    main(*sys.argv[1:])
