"""Rows that are read past the ORM are those that it would give, and their references behave as its own do."""

from datetime import UTC, datetime
from uuid import uuid4

import pytest

from scheduler.db import loading
from scheduler.models import Flavor, Project, Request

pytestmark = pytest.mark.both_databases


@pytest.fixture
def stored(admin):
    admin.post("projects/", {"name": "other"})
    admin.post("flavors/", {"name": "small", "resources": {"VCPU": 1}})
    asked = [
        {"name": "a", "flavor": "small", "metadata": {"odd": '"],[null é'}, "expires_at": "2999-01-02T03:04:05.6Z"},
        {"name": "b", "project": "other", "resources": {"VCPU": 2}, "wait": False},
        {"name": "c", "resources": {"VCPU": 2}, "tags": ["x"]},
    ]
    admin.post("requests/bulk/", {"requests": asked})
    return list(Request.objects.order_by("name"))


def columns(row):
    return {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}


def test_every_column_is_read_as_by_the_orm(stored):
    found = sorted(loading.with_ids(Request, [uuid4(), *(row.id for row in stored)]), key=lambda row: row.name)
    assert repr(list(map(columns, found))) == repr(list(map(columns, stored)))
    assert found[1].boot is not found[2].boot


@pytest.mark.parametrize("text", ["0001-01-01T00:00Z", "2030-06-01T12:00:00.5+05:45", "9999-12-31T23:59:59.999999Z"])
def test_a_time_is_read_as_it_was_stored_and_in_utc(stored, text):
    Request.objects.update(expires_at=datetime.fromisoformat(text))
    [found] = loading.with_ids(Request, [stored[0].id])
    assert (found.expires_at, found.expires_at.tzinfo) == (datetime.fromisoformat(text), UTC)


def test_related_rows_are_read_once_each(stored, django_assert_max_num_queries):
    found = loading.with_related(stored, ["project", "flavor", "host"])
    with django_assert_max_num_queries(0):
        assert [(row.project.name, row.flavor and row.flavor.name, row.host) for row in found] == [
            ("admin", "small", None),
            ("other", None, None),
            ("admin", None, None),
        ]
    assert found[0].project is found[2].project


def test_what_was_deleted_after_the_rows_were_read_is_left_out(admin, stored):
    admin.delete("flavors/small/")
    admin.delete("requests/b/", 202)
    admin.delete("projects/other/")
    found = loading.with_related(stored, ["project", "flavor"])
    assert [(row.name, row.flavor_id, row.flavor) for row in found] == [("a", None, None), ("c", None, None)]


def test_a_reference_follows_its_id(stored):
    row, small = stored[0], Flavor.objects.get()
    assert (row.project.name, row.flavor) == ("admin", small)
    row.project_id, row.flavor_id = Project.objects.get(name="other").id, None
    assert (row.project.name, row.flavor) == ("other", None)
    row.save()
    assert Request.objects.filter(id=row.id, project__name="other", flavor=None).exists()
    row.flavor = None
    row.flavor_id = small.id
    assert row.flavor == small
    assert Request.objects.only("name").get(name="b").project.name == "other"
