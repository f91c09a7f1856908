"""Fills in each project's use by part, and what each request and move has in it."""

from collections import Counter, defaultdict

from django.db import migrations


def _plain(use):
    return {part: dict(+Counter(amounts)) for part, amounts in use.items() if +Counter(amounts)}


def _peak(windows):
    changes, held, most = defaultdict(Counter), Counter(), Counter()
    for start, end, charge in windows:
        changes[start].update(charge)
        changes[end].subtract(charge)
    for time in sorted(changes):
        held.update(changes[time])
        most |= held
    return most


def count(apps, schema_editor):
    Project, Request, Move = (apps.get_model("scheduler", name) for name in ("Project", "Request", "Move"))
    for project in Project.objects.all():
        own, queued, drawn, alike = Counter(), Counter(), defaultdict(Counter), defaultdict(list)
        live = project.requests.exclude(status="DELETED").exclude(status="ERROR", host=None)
        for id, resources, lease_id, host_id in live.values_list("id", "resources", "lease_id", "host_id"):
            (own if host_id else queued).update({"requests": 1, **({} if lease_id else resources)})
            drawn[lease_id].update(resources if lease_id and host_id else {})
            alike[tuple(resources.items()), bool(lease_id), bool(host_id)].append(id)
        for (amounts, leased, placed), ids in alike.items():
            asked = {"requests": 1, **dict(() if leased else amounts)}
            counted = {"own" if placed else "queued": asked, "drawn": dict(amounts if leased and placed else ())}
            for start in range(0, len(ids), 5000):
                Request.objects.filter(id__in=ids[start : start + 5000]).update(counted=_plain(counted))
        for move in Move.objects.filter(request__project=project, status__in=["MOVING", "AWAITING_CONFIRM"]):
            here, there = (move.after, move.before) if move.arrived else (move.before, move.after)
            more = Counter(there["size"]["resources"]) - Counter(here["size"]["resources"])
            Move.objects.filter(id=move.id).update(counted=_plain({"own": more}))
            own.update(more)
        windows = list(project.leases.filter(status__in=["PENDING", "ACTIVE"]).values_list("start", "end", "charge"))
        cancelled = project.leases.filter(status="CANCELLED").values_list("id", "start", "end", "charge")
        lingering = [(start, end, drawn[id] & Counter(charge)) for id, start, end, charge in cancelled]
        booked, all_drawn = _peak(windows + lingering) + Counter(leases=len(windows)), sum(drawn.values(), Counter())
        # Only what was on record is excused, so the audit names use that had escaped the quota.
        project.used_when_lowered = {name: n for name, n in project.used.items() if n > project.quota.get(name, n)}
        project.use = _plain({"own": own, "queued": queued, "booked": booked, "drawn": all_drawn})
        project.used = dict(sorted((own + queued + (booked | all_drawn)).items()))
        project.save()


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0004_quota_use")]
    operations = [migrations.RunPython(count, migrations.RunPython.noop)]
