"""A Placement client that checks each status, the same for Django's test client and for a real server."""

from uuid import uuid4

from tests.clients import Api


def new_id():
    return str(uuid4())


def holding(allocations, generation=None, **fields):
    """The body for one consumer: holding({provider: {"VCPU": 1}})."""
    return {
        "allocations": {provider: {"resources": amounts} for provider, amounts in allocations.items()},
        "consumer_generation": generation,
        "project_id": "their-project",
        "user_id": "their-user",
        "consumer_type": "INSTANCE",
        **fields,
    }


class Placement:
    def __init__(self, api, token):
        self.api, self.token = api, token

    @classmethod
    def in_process(cls, token):
        return cls(Api.in_process(""), token)

    def send(self, method, path, body=None, version="1.39", headers=None):
        """The whole response, unchecked."""
        headers = {"X-Auth-Token": self.token, "OpenStack-API-Version": f"placement {version}", **(headers or {})}
        return self.api.call(method, f"/placement/{path}", body, headers)

    def call(self, method, path, body=None, expect=200, version="1.39"):
        """The reply's JSON, or for a refusal its one error."""
        response = self.send(method, path, body, version)
        assert response.status_code == expect, (method, path, response.status_code, response.content[:2000])
        if expect >= 400:
            return response.json()["errors"][0]
        return response.json() if response.content else None

    def get(self, path, expect=200, version="1.39"):
        return self.call("GET", path, None, expect, version)

    def provider(self, name, parent=None, traits=(), aggregates=(), **totals):
        uuid = self.call("POST", "resource_providers", {"name": name, "parent_provider_uuid": parent})["uuid"]
        inventories = {resource_class: {"total": total} for resource_class, total in totals.items()}
        for part, value in (("inventories", inventories), ("traits", [*traits]), ("aggregates", [*aggregates])):
            if value:
                self.set(uuid, part, value)
        return uuid

    def generation(self, provider):
        return self.get(f"resource_providers/{provider}")["generation"]

    def set(self, provider, part, value, expect=200, version="1.39"):
        body = {part: value, "resource_provider_generation": self.generation(provider)}
        return self.call("PUT", f"resource_providers/{provider}/{part}", body, expect, version)

    def claim(self, consumer, allocations, expect=204, generation=None, **fields):
        return self.call("PUT", f"allocations/{consumer}", holding(allocations, generation, **fields), expect)

    def usages(self, provider):
        return self.get(f"resource_providers/{provider}/usages")["usages"]

    def candidates(self, query):
        """Each as {provider: {class: amount}}."""
        found = self.get(f"allocation_candidates?{query}")["allocation_requests"]
        return [{key: held["resources"] for key, held in each["allocations"].items()} for each in found]
