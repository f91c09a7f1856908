from django.db import models

from scheduler.models.base import Named
from scheduler.models.fleet import Aggregate, Provider
from scheduler.models.requests import Request


class JoinToken(Named):
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    uses = models.IntegerField(default=0)
    max_uses = models.IntegerField(null=True)
    host = models.ForeignKey(Provider, models.CASCADE, null=True, related_name="join_tokens")
    """Set when the token is for taking over this record, and nothing else."""
    adopt_unmanaged = models.BooleanField(default=False)
    aggregates = models.ManyToManyField(Aggregate, related_name="join_tokens")


class Agent(models.Model):
    host = models.OneToOneField(Provider, models.CASCADE, primary_key=True, related_name="agent")
    digest = models.CharField(max_length=64, unique=True, null=True)
    """Of its credential. None once that is revoked."""
    enrolled_at = models.DateTimeField()
    heard_at = models.DateTimeField()
    """Written outside the ledger's lock, so save this row only with `update_fields`."""
    report = models.JSONField(default=dict)
    """Its latest HostReport, which tells what it reported from what an admin added."""
    inherited = models.JSONField(default=dict)
    """Request id → attempt, for guests that something else started before the host had an agent."""
    compared_revision = models.BigIntegerField(default=0)
    """The ledger's `doubted_revision`, once the agent has said what it runs since then."""
    missing = models.JSONField(default=list)
    """The ids of the requests whose guests it did not have at that time, and has not reported since."""


class Guest(models.Model):
    """What a host says of a request's guest, and what it has been asked to do to it."""

    request = models.OneToOneField(Request, models.CASCADE, primary_key=True, related_name="guest")
    address = models.CharField(max_length=64, null=True)
    power_action = models.CharField(max_length=8, null=True)
    """Set until the host has done it or failed to."""
    power_serial = models.IntegerField(default=0)
    power_error = models.TextField(null=True)
    adopted_move = models.UUIDField(null=True)
    """The move that its host says brought it, if it was adopted there. The ledger may have no such move."""
    restart_at = models.DateTimeField(null=True, db_index=True)
    """Set from a crash of an `ha` guest until it runs again."""
    restarts = models.IntegerField(default=0)
    """In a row."""
    restarted_at = models.DateTimeField(null=True)


class ConsoleLog(models.Model):
    """Apart from Guest because it is large, and is written outside the ledger's lock."""

    request = models.OneToOneField(Request, models.CASCADE, primary_key=True, related_name="console_log")
    text = models.TextField()
    updated_at = models.DateTimeField()


class ListeningPeriod(models.Model):
    """The one row that holds the latest unbroken stretch in which agents could have been heard."""

    since = models.DateTimeField()
    until = models.DateTimeField()

    class Meta:
        db_table = "scheduler_vigil"
