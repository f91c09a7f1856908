"""Samples what each project has, for the history of shares."""

from django.db.models import F
from django.utils import timezone

from scheduler.actors import SCHEDULER
from scheduler.models import ShareSample
from scheduler.queries.scheduling import shares


def sample() -> None:
    minute = shares.minute_of(timezone.now())
    if ShareSample.objects.filter(minute=minute).exists():
        return
    parts = {str(view["project_id"]): [view["part_held"], view["part_due"]] for view in shares.describe(SCHEDULER)}
    ShareSample.objects.bulk_create([ShareSample(minute, parts)], ignore_conflicts=True)
    _thin(minute)


def _thin(now: int) -> None:
    """Past the end of a period, only the samples of the next longer one are of use."""
    steps = sorted(shares.STEP_MINUTES.values())
    for step, longer in zip(steps, [*steps[1:], None], strict=True):
        past = ShareSample.objects.filter(minute__lte=now - shares.POINTS * step)
        (past.exclude(minute=F("minute") / longer * longer) if longer else past).delete()
