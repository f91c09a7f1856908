"""Read, write and erase everything that a Placement service holds, through its API alone.

Both environments import this. Contents are `{"providers": [...], "consumers": {uuid: ...}}`, parents first.
"""

import httpx


def connect(url, token, **options):
    headers = {"X-Auth-Token": token, "OpenStack-API-Version": "placement 1.39", "Accept": "application/json"}
    return httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False, **options)


def at(version):
    return {"OpenStack-API-Version": f"placement {version}"}


def call(client, method, path, body=None, version="1.39"):
    reply = client.request(method, path, json=body, headers=at(version))
    assert reply.is_success, f"{method} {path} gave {reply.status_code}: {reply.text}"
    return reply.json() if reply.content else None


def parents_first(client):
    providers = {item["uuid"]: item for item in call(client, "GET", "/resource_providers")["resource_providers"]}

    def depth(provider):
        parent = provider["parent_provider_uuid"]
        return 1 + depth(providers[parent]) if parent else 0

    return sorted(providers.values(), key=depth)


def custom_names(client):
    classes = [item["name"] for item in call(client, "GET", "/resource_classes")["resource_classes"]]
    traits = call(client, "GET", "/traits?name=startswith:CUSTOM_")["traits"]
    return sorted(name for name in classes if name.startswith("CUSTOM_")), sorted(traits)


def read(client):
    providers, consumers = [], {}
    for found in parents_first(client):
        path = f"/resource_providers/{found['uuid']}"
        provider = {key: found[key] for key in ("uuid", "name", "parent_provider_uuid", "generation")}
        provider["inventories"] = call(client, "GET", f"{path}/inventories")["inventories"]
        for part in ("traits", "aggregates"):
            provider[part] = sorted(call(client, "GET", f"{path}/{part}")[part])
        providers.append(provider)
        for consumer in call(client, "GET", f"{path}/allocations")["allocations"]:
            consumers[consumer] = call(client, "GET", f"/allocations/{consumer}")
    classes, traits = custom_names(client)
    return {"classes": classes, "traits": traits, "providers": providers, "consumers": consumers}


def write(client, contents):
    """Fill an empty service. Generations are raised to those given, if any are."""
    for name in contents["classes"]:
        call(client, "PUT", f"/resource_classes/{name}")
    for name in contents["traits"]:
        call(client, "PUT", f"/traits/{name}")
    generations = {provider["uuid"]: write_provider(client, provider) for provider in contents["providers"]}
    for uuid, consumer in contents["consumers"].items():
        allocations = {key: {"resources": held["resources"]} for key, held in consumer["allocations"].items()}
        body = {"allocations": allocations, "project_id": consumer["project_id"], "user_id": consumer["user_id"]}
        typed = consumer.get("consumer_type", "unknown") != "unknown"
        if typed:
            body["consumer_type"] = consumer["consumer_type"]
        for generation in range(consumer.get("consumer_generation") or 1):
            body["consumer_generation"] = generation or None
            call(client, "PUT", f"/allocations/{uuid}", body, "1.38" if typed else "1.28")
            for provider in allocations:
                generations[provider] += 1
    for provider in contents["providers"]:
        for generation in range(generations[provider["uuid"]], provider.get("generation", 0)):
            put_part(client, provider, "inventories", generation)


def write_provider(client, provider):
    call(client, "POST", "/resource_providers", {k: provider[k] for k in ("uuid", "name", "parent_provider_uuid")})
    parts = [part for part in ("inventories", "traits") if provider[part]]
    for generation, part in enumerate(parts):
        put_part(client, provider, part, generation)
    if provider["aggregates"]:
        # The old form leaves the generation alone.
        call(client, "PUT", f"/resource_providers/{provider['uuid']}/aggregates", provider["aggregates"], "1.1")
    return len(parts)


def put_part(client, provider, part, generation):
    body = {part: provider[part], "resource_provider_generation": generation}
    call(client, "PUT", f"/resource_providers/{provider['uuid']}/{part}", body)


def erase(client):
    for provider in reversed(parents_first(client)):
        path = f"/resource_providers/{provider['uuid']}"
        for consumer in call(client, "GET", f"{path}/allocations")["allocations"]:
            call(client, "DELETE", f"/allocations/{consumer}")
        call(client, "DELETE", path)
    classes, traits = custom_names(client)
    for path in [f"/resource_classes/{name}" for name in classes] + [f"/traits/{name}" for name in traits]:
        call(client, "DELETE", path)
