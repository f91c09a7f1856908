"""Many rows send a column that is the same in all of them once."""

import pytest

from scheduler.db import rows
from scheduler.models import Flavor, UsageGroup

pytestmark = [pytest.mark.both_databases, pytest.mark.django_db]


def values(flavors):
    return {each.id: (each.name, each.public, repr(each.extra_specs), each.created_at) for each in flavors}


@pytest.mark.parametrize("count", [1, rows.MANY_ROWS, 5003])
def test_rows_read_back_as_written_and_as_updated(count):
    flavors = [Flavor(name=f"%s '{n}", resources={}, public=n != count // 2) for n in range(count)]
    for number, flavor in enumerate(flavors):
        flavor.extra_specs = {"equal in Python": True if number == 1 else 1}
    rows.insert(flavors)
    assert values(Flavor.objects.all()) == values(flavors)
    for flavor in flavors[1:]:
        flavor.name, flavor.public, flavor.extra_specs = flavor.name + "!", False, {}
    rows.update(flavors[1:], ["public", "name", "extra_specs"])
    assert values(Flavor.objects.all()) == values(flavors)
    for flavor in flavors:
        flavor.public = True
    rows.upsert(flavors, ["public"])
    assert values(Flavor.objects.all()) == values(flavors)


def test_inserting_what_is_missing_leaves_the_rest_as_it_is():
    def group(id, zone):
        return {"id": id, "project": "p", "kind": "request", "zone": zone, "amounts": {}}

    rows.insert_missing(UsageGroup, [group(1, "first")])
    rows.insert_missing(UsageGroup, [group(1, "second"), group(2, "second")])
    assert dict(UsageGroup.objects.values_list("id", "zone")) == {1: "first", 2: "second"}
