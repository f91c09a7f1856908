from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from django.db import connection

from scheduler.db import ids, prepared, statements
from scheduler.models import Provider


def raise_each(provider_ids: Iterable[str], now: datetime) -> None:
    """By one for each time that it is named. The ORM would take a tenth of a single claim's time to say this."""
    rises, time = Counter(provider_ids), connection.ops.adapt_datetimefield_value(now)
    for rise in set(rises.values()):
        is_among, listed = ids.condition(), ids.as_parameter(id for id, count in rises.items() if count == rise)
        sql = f"UPDATE {Provider._meta.db_table} SET generation = generation + %s, updated_at = %s WHERE id {is_among}"
        statements.send(prepared.planned(sql), [rise, time, listed])
