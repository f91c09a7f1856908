"""What an admin has put out of tenants' reach: facts that their specs may not test, and registries."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from django.conf import settings

from scheduler.engine.specs import FACT_SCOPE
from scheduler.errors import Forbidden


def check_facts(extra_specs: Mapping[str, str], *granted: Mapping[str, str]) -> None:
    """A spec that a flavor or the request has already may stay. The refusal does not depend on any host."""
    for key, value in extra_specs.items() if settings.HIDDEN_FACTS else ():
        fact = key.removeprefix(FACT_SCOPE)
        hidden = key.startswith(FACT_SCOPE) and any(fnmatchcase(fact, each) for each in settings.HIDDEN_FACTS)
        if hidden and all(specs.get(key) != value for specs in granted):
            message = f"An admin has hidden the fact {fact}, so your specs cannot test it. A flavor can."
            raise Forbidden(message, code="hidden_fact", field=f"extra_specs.{key}")


def check_registry(image: str) -> None:
    allowed = [each.rstrip("/") for each in settings.ALLOWED_REGISTRIES]
    if allowed and not image.startswith(tuple(f"{each}/" for each in allowed)):
        message = f"Images may come only from {', '.join(allowed)}. Give the full name, with the registry."
        raise Forbidden(message, code="registry_not_allowed", field="image")
