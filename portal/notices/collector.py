"""Turns events into notices, once each, however many processes run it."""

from collections import defaultdict

from django.db import transaction

from portal.accounts.models import User
from portal.notices import news, notices, topics
from portal.notices.models import Collector
from portal.notices.notices import Item
from portal.notices.topics import Topic
from scheduler.models import Event
from scheduler.queries.accounting import snapshots
from scheduler.queries.scheduling import liveness

EVENTS_AT_ONCE = 500
# Its place is stored only now and then while nothing is news, so that it adds no write to a busy ledger.
REVISIONS_REREAD = 1000


def collect() -> bool:
    """True if there is more to do."""
    state = Collector.objects.first()
    head = snapshots.head()
    if state is None:
        Collector.objects.get_or_create(pk=1, defaults={"revision": head.revision})
        return False
    if state.revision == head.revision:
        return False
    unread = Event.objects.filter(revision__gt=max(state.revision, head.replayable_after), revision__lte=head.revision)
    found = list(unread.filter(news.newsworthy()).order_by("revision")[:EVENTS_AT_ONCE])
    if not found and 0 <= head.revision - state.revision < REVISIONS_REREAD:
        return False
    told: dict[tuple[User, Topic], list[Item]] = defaultdict(list)
    for user, topic, item in news.of_events(found):
        if item not in told[user, topic]:
            told[user, topic].append(item)
    more = len(found) == EVENTS_AT_ONCE
    with transaction.atomic():
        if Collector.objects.filter(revision=state.revision).update(
            revision=found[-1].revision if more else head.revision
        ):
            for (user, topic), items in told.items():
                notices.tell(user, topic, items)
    return more


def watch_scheduler() -> None:
    """A stalled scheduler can emit no event, so the web processes look."""
    stalled = liveness.is_stalled()
    changed = Collector.objects.exclude(stalled=stalled)
    if not changed.exists():
        return
    with transaction.atomic():
        if changed.update(stalled=stalled) and stalled:
            item = Item(text="No worker is scheduling, and requests are held up.", path="/")
            for admin in news.People(set()).admins:
                notices.tell(admin, topics.STALLED, [item])
