"""Many writers at once, through several processes on PostgreSQL."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.parts import eventually
from tests.placement.clients import Placement, holding, new_id


def test_200_claims_for_50_slots_give_exactly_50(production):
    production.serve_apart(web=2, workers=2)
    api, placement = production.api, Placement(production.api, production.token)
    host = api.host("contested", 50)["id"]

    def wait_for_the_scheduler():
        eventually(lambda: not api.get("requests/?status=REQUESTED_NEW&limit=1")["results"], 120)

    # One request goes first, so that the workers are known to be running when the race starts.
    api.request("too-big", 51, wait=False)
    wait_for_the_scheduler()

    def claim(number):
        if number % 2:
            return api.request(f"ours-{number}", wait=False)["id"]
        return placement.send("PUT", f"allocations/{new_id()}", holding({host: {"VCPU": 1}})).status_code

    with ThreadPoolExecutor(200) as pool:
        answers = list(pool.map(claim, random.Random(0).sample(range(200), 200)))
    wait_for_the_scheduler()

    statuses = {request["id"]: request["status"] for request in api.all("requests/")}
    outcomes = Counter(statuses.get(answer, answer) for answer in answers)
    assert outcomes["SCHEDULED_DEPLOY"] + outcomes[204] == 50, outcomes
    assert outcomes["ERROR"] + outcomes[409] == 150, outcomes
    assert placement.usages(host)["VCPU"] == len(api.all("claims/")) == 50
    assert production.run("audit").returncode == 0

    # Of those who write against one generation, one wins.
    generation = placement.generation(host)

    def write_inventory(total):
        body = {"inventories": {"VCPU": {"total": total}}, "resource_provider_generation": generation}
        return placement.send("PUT", f"resource_providers/{host}/inventories", body).status_code

    consumer = new_id()

    def claim_as_new(_):
        return placement.send("PUT", f"allocations/{consumer}", holding({host: {"VCPU": 1}})).status_code

    with ThreadPoolExecutor(20) as pool:
        assert sorted(pool.map(write_inventory, range(60, 80))) == [200] + [409] * 19
        assert sorted(pool.map(claim_as_new, range(20))) == [204] + [409] * 19
