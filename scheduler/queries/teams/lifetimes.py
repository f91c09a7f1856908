"""How long a request may live, and when its owner is warned."""

from datetime import datetime, timedelta

from scheduler.models import Request

WARNINGS = (timedelta(days=7), timedelta(days=1))
SHORTEST_WARNED = timedelta(hours=1)
USUAL_EXTENSION = timedelta(days=7)


def ceiling(request: Request, now: datetime) -> datetime | None:
    """Counted from now and not from its creation, so that whoever still needs a guest can keep it."""
    if (seconds := request.project.max_lifetime) is None:
        return None
    start = max(now, request.lease.start) if request.lease else now
    return start + timedelta(seconds=seconds)


def extended(request: Request, now: datetime, seconds: int | None = None) -> datetime | None:
    """The expiry after an extension, or None if it can be no later than it is."""
    if request.expires_at is None:
        return None
    latest, base = ceiling(request, now), max(request.expires_at, now)
    if seconds is None and latest:
        wanted = latest
    else:
        wanted = base + (timedelta(seconds=seconds) if seconds else USUAL_EXTENSION)
    wanted = min(wanted, latest or wanted)
    return wanted if wanted > request.expires_at else None


def next_warning(expires_at: datetime, now: datetime) -> datetime | None:
    return next((expires_at - ahead for ahead in WARNINGS if expires_at - ahead > now), None)


def first_warning(expires_at: datetime | None, now: datetime) -> datetime | None:
    """An expiry that is less than a day off gets one warning, halfway."""
    if expires_at is None or expires_at - now < SHORTEST_WARNED:
        return None
    return next_warning(expires_at, now) or now + (expires_at - now) / 2
