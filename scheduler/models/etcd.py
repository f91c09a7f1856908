from django.db import models

from scheduler.models.requests import Request


class EtcdKey(models.Model):
    """A VM in etcd, and the request that holds its claim."""

    key = models.CharField(max_length=512, primary_key=True)
    request = models.OneToOneField(Request, models.SET_NULL, null=True, related_name="etcd_key")
    fingerprint = models.CharField(max_length=32)
    """Of what it asked for and of when its key was made, which tells a repeat from a new VM under the same key."""
