from django.db import models

from scheduler.models.fleet import Provider


class Fencing(models.Model):
    """How a host's power is cut. Only a host that has one is failed over."""

    host = models.OneToOneField(Provider, models.CASCADE, primary_key=True, related_name="fencing")
    agent = models.CharField(max_length=64)
    options = models.JSONField(default=dict)
    """Those that are not secret."""
    secrets = models.JSONField(default=dict)
    """By option: its value, encrypted."""
    serial = models.IntegerField(default=1)
    """Counts changes, so that a late result of an earlier method is dropped."""
    test_asked_at = models.DateTimeField(null=True)
    """Set until the test that was asked for has ended."""
    test_began_at = models.DateTimeField(null=True)
    """Set by the worker that takes a test, outside the ledger's lock."""
    tested_at = models.DateTimeField(null=True)
    test_error = models.TextField(null=True)
    """Why the latest test failed. None if it passed, or if there has been none."""
    power = models.CharField(max_length=3, null=True)
    """What the latest test found: on or off."""
