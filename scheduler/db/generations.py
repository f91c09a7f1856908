from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime

from django.db import DEFAULT_DB_ALIAS, connections

from scheduler.db import statements
from scheduler.db.chunks import chunked
from scheduler.models import Provider


def raise_each(provider_ids: Iterable[str], now: datetime) -> None:
    """By one for each time that it is named. The ORM would take a tenth of a single claim's time to say this."""
    database, table = connections[DEFAULT_DB_ALIAS], Provider._meta.db_table
    time, by_rise = database.ops.adapt_datetimefield_value(now), defaultdict(list)
    for provider_id, rise in Counter(provider_ids).items():
        by_rise[rise].append(provider_id.replace("-", ""))
    for rise, ids in by_rise.items():
        for some in chunked(ids):
            marks = ", ".join(["%s"] * len(some))
            sql = f"UPDATE {table} SET generation = generation + %s, updated_at = %s WHERE id IN ({marks})"
            statements.send(sql, [rise, time, *some])
