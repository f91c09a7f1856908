import sqlite3
from uuid import UUID

import pytest
from django.db import connection

from scheduler.models import Claim, Provider, Request

pytestmark = pytest.mark.both_databases
MANY = range(66_000)


@pytest.fixture(autouse=True)
def usual_limit(db):
    """SQLite's default. Some distributions raise it."""
    if connection.vendor != "sqlite":
        yield
        return
    connection.ensure_connection()
    before = connection.connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 32_766)
    yield
    connection.connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, before)


def test_a_filter_may_list_more_values_than_a_query_has_parameters(admin, place):
    name = 'Zürich "1" %s IN (\\'
    host = UUID(admin.host(name)["id"])
    admin.host("007", 1, enabled=False)
    request = place("web")
    names, ids = [*map(str, MANY), name], [*(UUID(int=n) for n in MANY), host]

    assert [each.name for each in Provider.objects.filter(is_host=True, name__in=names)] == [name]
    assert [each.name for each in Provider.objects.exclude(id__in=ids)] == ["007"]
    assert str(Claim.objects.get(provider_id__in=ids, resource_class="VCPU").consumer_id) == request["id"]
    assert Request.objects.filter(sequence__in=MANY).update(attempt=2) == 1
