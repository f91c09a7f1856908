import hashlib
import uuid
from collections import Counter, defaultdict
from datetime import timedelta

import orjson
from django.db import migrations
from django.db.models import F
from django.utils import timezone

NOT_REPORTED = ("NUMA_THREAD", "NUMA_MEMORY_MB", "leased_hosts")


def as_id(text):
    try:
        return str(uuid.UUID(text))
    except ValueError:
        return text


def zones_by_host(apps):
    members = apps.get_model("scheduler", "AggregateMember").objects
    zoned = members.filter(aggregate__metadata__has_key="availability_zone")
    return {id: pairs["availability_zone"] for id, pairs in zoned.values_list("provider_id", "aggregate__metadata")}


def holders(apps):
    """Each consumer and active lease: its id, subject, name, project, kind, flavor, zone and amounts."""

    def rows(model, *fields):
        return apps.get_model("scheduler", model).objects.values_list(*fields)

    held, zone_of, zones = defaultdict(Counter), {}, zones_by_host(apps)
    columns = ("consumer_id", "resource_class", "amount", "provider__root_id", "provider__root__is_host")
    for id, name, amount, root, is_host in rows("Claim", *columns).order_by("id").iterator():
        held[id][name] += amount
        if is_host:
            zone_of.setdefault(id, zones.get(root, "default"))
    placed = list(rows("Request", "id", "move_id", "name", "flavor_name").exclude(host=None))
    labels = {each: (id, name, flavor) for id, move_id, name, flavor in placed for each in (id, move_id)}
    labels |= {id: (id, name, None) for id, name in rows("Volume", "id", "name")}
    drawn = defaultdict(Counter)
    for id, project, kind, lease_id in rows("Consumer", "id", "project", "kind", "lease_id").iterator():
        subject, name, flavor = labels.get(id, (id, None, None))
        yield id, subject, name, as_id(project), kind, flavor, zone_of.get(id), held[id]
        if lease_id and kind == "request":
            drawn[lease_id].update(held[id])
    active = rows("Lease", "id", "name", "project_id", "flavor_name", "zone", "charge").filter(status="ACTIVE")
    for id, name, project, flavor, zone, charge in active:
        if (unused := Counter(charge) - drawn[id]).keys() - NOT_REPORTED:
            yield id, id, name, str(project), "unused_lease", flavor, zone, unused


def begin_usage(apps, schema_editor):
    """From the claims that are held now. A new ledger has no earlier time to miss."""
    if not apps.get_model("scheduler", "Provider").objects.exists():
        return
    Group, Interval = (apps.get_model("scheduler", name) for name in ("UsageGroup", "UsageInterval"))
    now, groups, intervals = timezone.now(), {}, []
    for holder, subject, name, project, kind, flavor, zone, held in holders(apps):
        amounts = {name: amount for name, amount in sorted(held.items()) if name not in NOT_REPORTED}
        values = {"project": project, "kind": kind, "flavor": flavor, "zone": zone, "amounts": amounts}
        id = int.from_bytes(hashlib.blake2b(orjson.dumps(values), digest_size=8).digest(), signed=True)
        groups[id] = Group(id=id, **values)
        intervals.append(Interval(group_id=id, holder=holder, subject=subject, name=name, start=now.timestamp()))
    Group.objects.bulk_create(groups.values(), batch_size=1000)
    Interval.objects.bulk_create(intervals, batch_size=1000)
    apps.get_model("scheduler", "UsageSettings").objects.create(pk=1, complete_since=now)


def plan_warnings(apps, schema_editor):
    expiring = apps.get_model("scheduler", "Request").objects.filter(expires_at__gt=timezone.now())
    expiring.exclude(status="DELETED").update(warn_at=F("expires_at") - timedelta(days=7))


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0026_teams")]
    operations = [migrations.RunPython(step, migrations.RunPython.noop) for step in (begin_usage, plan_warnings)]
