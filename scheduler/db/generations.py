from collections.abc import Collection
from datetime import datetime

from django.db import DEFAULT_DB_ALIAS, connections

from scheduler.db import statements
from scheduler.db.chunks import chunked
from scheduler.models import Provider


def raise_by_one(provider_ids: Collection[str], now: datetime) -> None:
    """In SQL, since building this update with the ORM takes a tenth of a single claim's time."""
    database, table = connections[DEFAULT_DB_ALIAS], Provider._meta
    time = database.ops.adapt_datetimefield_value(now)
    for some in chunked(provider_ids):
        marks, ids = ", ".join(["%s"] * len(some)), [table.pk.get_db_prep_value(each, database) for each in some]
        sql = f"UPDATE {table.db_table} SET generation = generation + 1, updated_at = %s WHERE id IN ({marks})"
        statements.send(sql, [time, *ids])
