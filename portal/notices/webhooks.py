"""What people do to webhooks. `deliveries` sends the events."""

import base64
import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

import httpx
from django.conf import settings
from django.db.models import QuerySet
from pydantic import AfterValidator, Field, StringConstraints
from typing_extensions import TypedDict

from portal.notices import addresses
from portal.notices.models import Delivery, Webhook
from scheduler import encryption
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import MANAGER, MEMBER, Actor
from scheduler.errors import Conflict, Forbidden, Gone, Invalid
from scheduler.events import TYPES
from scheduler.inputs import Input, Line, Name, Reference
from scheduler.queries import lookup
from scheduler.queries.accounting import events, projects
from scheduler.queries.filters import NamedFilters, ReferenceFilter, referring

MAX_PER_PROJECT = 20
SECRET_PREFIX = "whsec_"


def _receiver(text: str) -> str:
    try:
        url = httpx.URL(text)
        is_whole = url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 65536
    except (httpx.InvalidURL, ValueError):
        is_whole = False
    if not is_whole:
        raise ValueError("Must be a URL that starts with https:// or http://")
    addresses.check_host(url.host, settings.WEBHOOK_ALLOWED_NETWORKS)
    return text


def _prefix(text: str) -> str:
    keys = sorted({f"{noun}/" for noun, _ in TYPES})
    if not any(key.startswith(text) or text.startswith(key) for key in keys):
        raise ValueError(f"No event has such a key. Keys start with {', '.join(keys)}")
    return text


Receiver = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2048), AfterValidator(_receiver)]


class WebhookChange(Input):
    name: Name = ""
    url: Receiver = ""
    prefix: Annotated[Line, AfterValidator(_prefix)] = ""
    """Only the events whose key starts with this, such as request/."""
    enabled: bool = True
    """Events wait while it is off."""


class NewWebhook(WebhookChange):
    name: Name
    url: Receiver
    project: Reference | None = None
    """It carries what this project's tenants may see. An admin's hook with no project carries every event whole."""


class Replay(Input):
    after: Annotated[int, Field(ge=0, lt=2**63, strict=True)]
    """It goes on from the first event after this revision. A later one than it has reached skips events."""


class WebhookView(TypedDict):
    id: UUID
    name: str
    project: str | None
    owner: str | None
    url: str | None
    """Null for operators, since it may hold a secret."""
    prefix: str
    enabled: bool
    after: int
    """Every event up to this revision has been delivered."""
    failures: int
    """In a row."""
    error: str | None
    retry_at: datetime | None
    created_at: datetime


class IssuedWebhook(WebhookView):
    secret: str | None
    """Given once. A repeat by Idempotency-Key has null."""


class DeliveryView(TypedDict):
    revision: int
    key: str
    type: str
    time: datetime
    attempt: int
    delivered: bool
    status_code: int | None
    error: str | None
    milliseconds: int


class Filters(NamedFilters):
    project = ReferenceFilter()


def visible(actor: Actor) -> QuerySet[Webhook]:
    hooks = Webhook.objects.select_related("project", "owner")
    return hooks if actor.sees_accounts else hooks.filter(project_id__in=actor.projects_as(MANAGER, MEMBER))


def find(actor: Actor, reference: str, project: str | None = None) -> Webhook:
    hooks = visible(actor).filter(referring("project", project)) if project else visible(actor)
    return lookup.find(hooks, reference, "webhook")


def may_own(actor: Actor, hook: Webhook) -> bool:
    return actor.is_member(hook.project_id) if hook.project_id else actor.is_admin


def describe(actor: Actor, hooks: Sequence[Webhook]) -> list[WebhookView]:
    return [
        WebhookView(
            id=hook.id,
            name=hook.name,
            project=hook.project.name if hook.project else None,
            owner=hook.owner.name if hook.owner else None,
            url=hook.url if may_own(actor, hook) else None,
            prefix=hook.prefix,
            enabled=hook.enabled,
            after=hook.after,
            failures=hook.failures,
            error=hook.error,
            retry_at=hook.due_at if hook.failures and hook.enabled else None,
            created_at=hook.created_at,
        )
        for hook in hooks
    ]


def describe_deliveries(deliveries: Sequence[Delivery]) -> list[DeliveryView]:
    return [
        DeliveryView(
            revision=each.revision,
            key=each.key,
            type=each.type,
            time=each.time,
            attempt=each.attempt,
            delivered=each.error is None,
            status_code=each.status_code,
            error=each.error,
            milliseconds=each.milliseconds,
        )
        for each in deliveries
    ]


def require_owner(actor: Actor, hook: Webhook) -> None:
    actor.require_writable()
    if not (actor.user_id and may_own(actor, hook)):
        raise Forbidden("Only a member of its project or an admin may change a webhook.")


def create(tx: Write, data: NewWebhook) -> tuple[Webhook, str]:
    project = None if tx.actor.is_admin and not data.project else projects.chosen(tx.actor, data.project)
    hook, secret = Webhook(project=project, after=0, created_at=tx.now), _new_secret()
    require_owner(tx.actor, hook)
    if Webhook.objects.filter(project=project).count() >= MAX_PER_PROJECT:
        raise Conflict(f"A project can have {MAX_PER_PROJECT} webhooks, and so can the fleet.", code="too_many")
    data.copy_to(hook, *WebhookChange.model_fields)
    lookup.require_free_name(Webhook.objects.filter(project=project), hook, "webhook")
    tx.announce("webhook", hook, None, _audited(hook), project_id=hook.project_id)
    hook.owner_id, hook.secret, hook.after = tx.actor.user_id, encryption.encrypt(secret), tx.ledger.revision
    hook.save()
    return hook, secret


def update(tx: Write, hook: Webhook, data: WebhookChange) -> Webhook:
    """Any change also ends a back-off."""
    before = _audited(hook)
    data.copy_to(hook, *WebhookChange.model_fields)
    lookup.require_free_name(Webhook.objects.filter(project=hook.project), hook, "webhook")
    return _store(tx, hook, before, {"url": "changed"} if data.gives("url") else {}, *WebhookChange.model_fields)


def replay(tx: Write, hook: Webhook, data: Replay) -> Webhook:
    require_owner(tx.actor, hook)
    if data.after > tx.ledger.revision:
        raise Invalid("The ledger has not reached that revision.", field="after")
    if not events.can_replay(tx.ledger, data.after):
        message = f"The events up to revision {tx.ledger.replayable_after} are no longer kept."
        raise Gone(message, code="relist", field="after")
    hook.after = data.after
    return _store(tx, hook, _audited(hook), {"replay_after": data.after}, "after")


def rotate(tx: Write, hook: Webhook) -> tuple[Webhook, str]:
    secret = _new_secret()
    hook.secret = encryption.encrypt(secret)
    return _store(tx, hook, _audited(hook), {"secret": "changed"}, "secret"), secret


def delete(tx: Write, hook: Webhook) -> None:
    require_owner(tx.actor, hook)
    tx.announce("webhook", hook, _audited(hook), None, project_id=hook.project_id)
    Webhook.objects.filter(id=hook.id).delete()


def _store(tx: Write, hook: Webhook, before: dict[str, Any], also: dict[str, Any], *fields: str) -> Webhook:
    require_owner(tx.actor, hook)
    also = also | ({"owner": tx.actor.name} if hook.owner_id != tx.actor.user_id else {})
    tx.announce("webhook", hook, before, _audited(hook) | also, project_id=hook.project_id)
    hook.owner_id, hook.generation = tx.actor.user_id, hook.generation + 1
    hook.due_at, hook.failures, hook.error = tx.now, 0, None
    hook.save(update_fields=[*fields, "owner", "generation", "due_at", "failures", "error"])
    return hook


def _new_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def _audited(hook: Webhook) -> dict[str, Any]:
    """The rest of a URL may hold a secret."""
    return {"name": hook.name, "receiver": httpx.URL(hook.url).host, "prefix": hook.prefix, "enabled": hook.enabled}
