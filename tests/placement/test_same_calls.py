"""One seeded run of calls, over every route and microversion, gets the same replies from Moorage as from Placement."""

import json
import os
import random
from collections import Counter

from portal.placement.routes import ROUTES
from tests.placement import peer_server
from tests.placement.peer_scripts import contents
from tests.placement.random_fleets import new_uuid, some
from tests.placement.test_differential import normal

CALLS = int(os.environ.get("MOORAGE_TEST_CALLS", "500"))
CLASSES, TRAITS = ["VCPU", "DISK_GB", "CUSTOM_A"], ["HW_CPU_X86_AVX2", "STORAGE_DISK_SSD", "CUSTOM_A"]
HEADERS = ("content-type", "location", "cache-control", "openstack-api-version")


class Calls:
    """Mostly valid calls. Now and then one has a stale generation, or a body meant for another version."""

    def __init__(self, rng, peer):
        self.rng, self.peer = rng, peer
        self.providers, self.consumers, self.aggregates = ([new_uuid(rng) for _ in range(3)] for _ in range(3))

    def next(self):
        rng = self.rng
        route, method = rng.choice(
            [(r, m) for r, ms in ROUTES.items() for m in ms for _ in range(1 if m == "DELETE" else 3)]
        )
        if rng.random() < 0.15:
            route, method = rng.choice([("allocations/{consumer}", "PUT"), ("resource_providers", "POST")])
        minor, provider, consumer = rng.choice([39, *range(40)]), rng.choice(self.providers), rng.choice(self.consumers)
        name = rng.choice(TRAITS if "traits" in route else CLASSES)
        self.minor = minor if rng.random() < 0.9 else rng.randrange(40)
        path = "/" + route.format(provider=provider, consumer=consumer, name=name)
        if method == "GET":
            return method, path + self.query(route), None, f"1.{minor}"
        return method, path, self.body(route, method, provider, consumer) if method != "DELETE" else None, f"1.{minor}"

    def retire_empty_consumers(self):
        """The peer remembers some consumers that hold nothing, and then wants a generation that it will not show."""
        for index, consumer in enumerate(self.consumers):
            if not self.peer.get(f"/allocations/{consumer}").json()["allocations"]:
                self.consumers[index] = new_uuid(self.rng)

    def query(self, route):
        choices = {
            "allocation_candidates": ["?resources=VCPU:1", "?resources=VCPU:1,DISK_GB:1"],
            "resource_providers": ["", "?name=a", "?resources=VCPU:1", f"?in_tree={self.providers[0]}"],
            "traits": ["?name=startswith:CUSTOM_", "?associated=true", "?name=in:CUSTOM_A,STORAGE_DISK_SSD"],
            "usages": [f"?project_id=p{rest}" for rest in ("", "&user_id=u", "&consumer_type=all", "&consumer_type=A")],
        }
        return self.rng.choice(choices.get(route, [""]))

    def body(self, route, method, provider, consumer):
        rng, last = self.rng, route.rpartition("/")[2]
        if route.startswith("allocations"):
            return self.consumer(consumer) if method == "PUT" else self.several_consumers()
        if route == "reshaper":
            return {"inventories": {provider: self.inventories(provider)}, "allocations": self.several_consumers()}
        if last == "inventories":
            return (
                self.inventories(provider)
                if method == "PUT"
                else {**self.stock(), "resource_class": rng.choice(CLASSES)}
            )
        if "inventories" in route:
            return self.under_generation(provider, self.stock())
        if last == "traits":
            return self.under_generation(provider, {"traits": some(rng, TRAITS, 0.4)})
        if last == "aggregates":
            listed = some(rng, self.aggregates, 0.5)
            return self.under_generation(provider, {"aggregates": listed}) if self.minor >= 19 else listed
        if not route.startswith("resource_providers"):
            return {"name": "CUSTOM_A"}
        body = {"name": rng.choice("abcde"), **({"uuid": provider} if method == "POST" else {})}
        parent = rng.choice([None, None, *(each for each in self.providers if each != provider)])
        return {**body, "parent_provider_uuid": parent} if self.minor >= 14 and rng.random() < 0.7 else body

    def generation(self, path, field):
        actual = self.peer.get(path).json().get(field)
        return actual if self.rng.random() < 0.9 else (actual or 0) + 1

    def under_generation(self, provider, body):
        generation = self.generation(f"/resource_providers/{provider}", "generation")
        return {**body, "resource_provider_generation": generation or 0}

    def stock(self):
        return {"total": self.rng.choice([2, 4, 8]), "reserved": self.rng.choice([0, 0, 0, 2])}

    def inventories(self, provider):
        names = [*some(self.rng, CLASSES[:2], 0.85), *some(self.rng, CLASSES[2:], 0.2)]
        return self.under_generation(provider, {"inventories": {name: self.stock() for name in names}})

    def several_consumers(self):
        return {each: self.consumer(each) for each in some(self.rng, self.consumers, 0.4)}

    def consumer(self, consumer):
        rng, minor = self.rng, self.minor
        held = {
            provider: {"resources": {name: rng.randint(1, 3) for name in rng.sample(CLASSES[:2], rng.randint(1, 2))}}
            for provider in rng.sample(self.providers, rng.choice([0, 1, 1, 1, 1, 2]))
        }
        listed = [{"resource_provider": {"uuid": key}, **value} for key, value in held.items()]
        body = {"allocations": held if minor >= 12 else listed}
        if minor >= 8:
            body |= {"project_id": "p", "user_id": rng.choice("uv")}
        if minor >= 28:
            body["consumer_generation"] = self.generation(f"/allocations/{consumer}", "consumer_generation")
        return {**body, "consumer_type": rng.choice("AB")} if minor >= 38 else body


def seen(client, method, path, body, version):
    reply = client.request(method, path, json=body, headers=contents.at(version))
    if reply.is_error:
        return reply.status_code, reply.json()["errors"][0].get("code")
    headers = {name: reply.headers.get(name, "").removeprefix(str(client.base_url).rstrip("/")) for name in HEADERS}
    text = reply.text.replace('"/placement/', '"/')
    return reply.status_code, headers, normal(json.loads(text or "null"))


def test_the_same_calls_get_the_same_replies(live, peer_url):
    statuses = Counter()
    with (
        contents.connect(peer_url, peer_server.TOKEN) as peer,
        contents.connect(f"{live.url}/placement", live.token) as moorage,
    ):
        contents.erase(peer)
        calls = Calls(random.Random(0), peer)
        for _ in range(CALLS):
            call = calls.next()
            theirs, ours = seen(peer, *call), seen(moorage, *call)
            if call[0] == "DELETE" and "/inventories/" in call[1] and theirs[0] == 409:
                # The peer calls this a concurrent update, on which clients retry in vain.
                theirs = 409, theirs[1] and "placement.inventory.inuse"
            assert ours == theirs, call
            if call[0] != "GET" and call[1].startswith(("/allocations", "/reshaper")):
                calls.retire_empty_consumers()
            statuses[theirs[0]] += 1
    assert all(statuses[status] > CALLS / 100 for status in (200, 204, 400, 404, 409)), statuses
