"""Allocations, which are our claims, with the reshaper and project usage."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.http import HttpResponse

from portal.http import writes
from portal.http.protocols import empty
from portal.placement import bodies, parameters
from portal.placement.bodies import UNTYPED
from portal.placement.calls import Call, find_provider
from scheduler.actions.placement import allocations as allocation_actions
from scheduler.errors import Invalid, NotFound
from scheduler.queries.placement import allocations


def read(call: Call, consumer: str) -> HttpResponse:
    consumer_id = bodies.to_uuid(consumer)
    held = consumer_id and allocations.of_consumers([consumer_id]).get(consumer_id)
    if not held:
        return call.reply({"allocations": {}})
    body = {
        "allocations": {
            key: {"resources": amounts, "generation": held.provider_generations[key]}
            for key, amounts in held.allocation.items()
        },
        "project_id": held.project,
        "user_id": held.user,
        "consumer_generation": held.generation,
        "consumer_type": held.type or UNTYPED,
    }
    return call.reply(call.version.shown("consumer", body), modified=held.updated_at)


def read_on_provider(call: Call, provider: str) -> HttpResponse:
    row = find_provider(provider)[0]
    consumers = {
        str(key): call.version.shown(
            "consumer", {"resources": held.allocation[str(row.id)], "consumer_generation": held.generation}
        )
        for key, held in allocations.on_provider(row.id).items()
    }
    return call.reply({"allocations": consumers, "resource_provider_generation": row.generation})


def replace(call: Call, consumer: str) -> HttpResponse:
    return _write(call, [update_of(call, consumer)])


def update_of(call: Call, consumer: str) -> allocation_actions.ConsumerUpdate:
    body = call.body(bodies.OneConsumer)
    return _updates({UUID(parameters.uuid("The consumer", consumer)): body})[0]


def replace_many(call: Call) -> HttpResponse:
    return _write(call, _updates(call.body(bodies.Consumers).root))


def _write(call: Call, updates: list[allocation_actions.ConsumerUpdate]) -> HttpResponse:
    writes.for_call(call.request, call.actor, lambda tx: allocation_actions.write(tx, updates))
    return empty()


def delete(call: Call, consumer: str) -> HttpResponse:
    if (consumer_id := bodies.to_uuid(consumer)) is None:
        raise NotFound(f"Consumer {consumer} has no allocations.")
    writes.for_call(call.request, call.actor, lambda tx: allocation_actions.delete(tx, consumer_id))
    return empty()


def reshape(call: Call) -> HttpResponse:
    body = call.body(bodies.Reshape)
    inventories = {
        key: (each.resource_provider_generation, {name: given.record() for name, given in each.inventories.items()})
        for key, each in body.inventories.items()
    }
    with call.write() as tx:
        allocation_actions.reshape(tx, inventories, _updates(body.allocations))
    return empty()


def _updates(consumers: Mapping[UUID, bodies.Consumer]) -> list[allocation_actions.ConsumerUpdate]:
    return [
        allocation_actions.ConsumerUpdate(
            consumer_id,
            body.allocation(),
            body.project_id,
            body.user_id,
            type=body.consumer_type or None,
            checks_generation="consumer_generation" in body.model_fields_set,
            generation=body.consumer_generation,
        )
        for consumer_id, body in consumers.items()
    ]


def read_usages(call: Call) -> HttpResponse:
    names = ("project_id", "user_id", "consumer_type")
    given = {name: values[-1] for name, values in call.checked_query("usages", names).items()}
    project, user, wanted = map(given.get, names)
    if project is None:
        raise Invalid("The query parameter project_id is required.")
    for name, value in given.items():
        if not 0 < len(value) <= 255:
            raise Invalid(f"{name} must have from 1 to 255 characters.")
    if wanted and not re.fullmatch(f"[A-Z0-9_]+|all|{UNTYPED}", wanted):
        raise Invalid(f"consumer_type is 'all', '{UNTYPED}', or a name made of A-Z, 0-9 and _.")

    usages: dict[str, Any] = {}
    by_type = call.version.has("usage by type")
    for type, (count, amounts) in allocations.usage_by_type(project, user).items():
        label = (type or UNTYPED) if by_type and wanted != "all" else "all"
        if wanted in (None, label):
            usages.setdefault(label, Counter()).update({**amounts, "consumer_count": count} if by_type else amounts)
    return call.reply({"usages": usages if by_type else usages.get("all", {})})
