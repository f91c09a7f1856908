"""A clock that moves only when told to. Every part of the server reads the time through Django."""

from datetime import UTC, datetime, timedelta
from unittest import mock

from django.utils import timezone

MIDNIGHT = datetime(2031, 3, 3, tzinfo=UTC)


def at(hours):
    """That many hours into the test's day, as the API writes it."""
    return (MIDNIGHT + timedelta(hours=hours)).isoformat().replace("+00:00", "Z")


class Clock:
    def __init__(self, hours=8):
        self.hours = hours
        self._patch = mock.patch.object(timezone, "now", lambda: MIDNIGHT + timedelta(hours=self.hours))

    def __enter__(self):
        self._patch.start()
        return self

    def __exit__(self, *_):
        self._patch.stop()
