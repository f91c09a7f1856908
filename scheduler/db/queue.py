from django.db import connection

from scheduler.models import Request, Status

_WAITING = f"FROM {Request._meta.db_table} WHERE status = '{Status.WAITING}'"
# Hops through the index from shape to shape. GROUP BY would read every waiting row.
_FIRST_OF_EACH_SHAPE = f"""
    WITH RECURSIVE shapes (name) AS (
        SELECT min(shape) {_WAITING}
        UNION ALL
        SELECT (SELECT min(shape) {_WAITING} AND shape > shapes.name) FROM shapes WHERE shapes.name IS NOT NULL
    )
    SELECT (SELECT sequence {_WAITING} AND shape >= shapes.name ORDER BY shape, sequence LIMIT 1)
    FROM shapes WHERE shapes.name IS NOT NULL
"""


def first_of_each_waiting_shape() -> list[int]:
    """Their sequence numbers."""
    with connection.cursor() as cursor:
        cursor.execute(_FIRST_OF_EACH_SHAPE)
        return [sequence for (sequence,) in cursor.fetchall()]
