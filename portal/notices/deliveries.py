"""Sends each webhook its events, in order and at least once. Only `send` waits on the network."""

import time
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from portal.accounts import identity
from portal.api.kit.wire import encode
from portal.notices import receivers, webhooks
from portal.notices.models import Delivery, Webhook
from scheduler import encryption
from scheduler.actors import ADMIN, READER, TENANT, Actor
from scheduler.errors import Refusal
from scheduler.models import Event
from scheduler.queries.accounting import events, snapshots

EVENTS_PER_ROUND = 200
ROUND_SECONDS = 5
BUSY_FOR = timedelta(seconds=ROUND_SECONDS + receivers.TIMEOUT_SECONDS + 25)
LONGEST_PAUSE_SECONDS = 3600
DELIVERIES_KEPT = 1000
OWNER_GONE = "It is paused, because its owner no longer has access. Edit and save it to become its owner."


@dataclass
class Round:
    hook: Webhook
    payloads: list[Any]
    reached: int
    """Its place once they are all delivered."""
    problem: str | None = None
    attempts: list[Delivery] = field(default_factory=list)


def take_due(most: int) -> list[Round]:
    now = timezone.now()
    ready = Webhook.objects.filter(enabled=True, due_at__lte=now, busy_until__lte=now)
    if not ready.exists():
        return []
    head = snapshots.head()
    behind = ready.exclude(after=head.revision)
    theirs = Event.objects.filter(project_id=OuterRef("project_id"), revision__gt=OuterRef("after"))
    for_all = Event.objects.filter(project_id=events.EVERYONE, revision__gt=OuterRef("after"))
    # In a busy ledger most hooks have nothing new, and one statement moves them all on.
    quiet = behind.filter(~Exists(theirs), ~Exists(for_all), after__range=(head.replayable_after, head.revision))
    if (quiet := quiet.exclude(project=None)).exists():
        quiet.update(after=head.revision)
    rounds: list[Round] = []
    for id in list(behind.order_by("busy_until").values_list("id", flat=True)[:most]):
        if ready.filter(id=id).update(busy_until=timezone.now() + BUSY_FOR):
            rounds += map(_round_of, Webhook.objects.select_related("owner").filter(id=id))
    return rounds


def _round_of(hook: Webhook) -> Round:
    if not (hook.owner and hook.owner.is_active and webhooks.may_own(identity.of_user(hook.owner), hook)):
        return Round(hook, [], hook.after, OWNER_GONE)
    # A project's hook gets a tenant's view even if an admin made it.
    reader = (
        Actor(hook.name, TENANT, projects={hook.project_id: READER}) if hook.project_id else Actor(hook.name, ADMIN)
    )
    with snapshots.one_state():
        head = snapshots.head()
        if not events.can_replay(head, hook.after):
            resumed = head.replayable_after if hook.after < head.replayable_after else head.revision
            gap = {"revision": resumed, "key": "", "type": "relist", "time": timezone.now(), "data": {}}
            return Round(hook, [gap], resumed)
        found = list(events.visible(reader, hook.prefix).filter(revision__gt=hook.after)[:EVENTS_PER_ROUND])
    reached = found[-1].revision if len(found) == EVENTS_PER_ROUND else head.revision
    return Round(hook, events.describe(reader, found), reached)


async def send(round: Round) -> None:
    hook, deadline = round.hook, time.monotonic() + ROUND_SECONDS
    if not round.payloads:
        return
    try:
        secret = encryption.decrypt(hook.secret)
    except Refusal as refusal:
        round.problem = refusal.message
        return
    async with receivers.Receiver(hook.url) as receiver:
        for payload in round.payloads:
            attempt = Delivery(webhook=hook, time=timezone.now(), attempt=1 if round.attempts else hook.failures + 1)
            attempt.revision, attempt.key, attempt.type = payload["revision"], payload["key"], payload["type"]
            body, began = encode(payload), time.monotonic()
            id = f"{'msg' if attempt.key else 'gap'}_{hook.id.hex}_{attempt.revision}"
            try:
                attempt.status_code = await receiver.deliver(receivers.signed_headers(secret, id, body), body)
            except receivers.Undelivered as failure:
                attempt.status_code, attempt.error = failure.status_code, str(failure)
            attempt.milliseconds, round.problem = int(1000 * (time.monotonic() - began)), attempt.error
            round.attempts.append(attempt)
            if attempt.error or time.monotonic() > deadline:
                break


@transaction.atomic
def finish(round: Round) -> None:
    hook, now = round.hook, timezone.now()
    if not Webhook.objects.filter(id=hook.id).update(busy_until=now):
        return
    delivered = [each.revision for each in round.attempts if not each.error]
    is_whole = len(delivered) == len(round.payloads)
    failures = (0 if delivered else hook.failures) + 1 if round.problem else 0
    Webhook.objects.filter(id=hook.id, generation=hook.generation).update(
        after=round.reached if is_whole else max(delivered, default=hook.after),
        due_at=now + timedelta(seconds=min(2 ** min(failures, 20), LONGEST_PAUSE_SECONDS) if failures else 0),
        failures=failures,
        error=round.problem,
    )
    if round.attempts:
        Delivery.objects.bulk_create(round.attempts)
        log = Delivery.objects.filter(webhook=hook)
        for first_spare in log.order_by("-id").values_list("id", flat=True)[DELIVERIES_KEPT : DELIVERIES_KEPT + 1]:
            log.filter(id__lte=first_spare).delete()
