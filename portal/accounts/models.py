from typing import ClassVar, Self

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models

from scheduler import actors
from scheduler.models import Project
from scheduler.models.base import Named


class User(Named, AbstractBaseUser):
    class Role(models.TextChoices):
        TENANT = actors.TENANT
        OPERATOR = actors.OPERATOR, "Operator (read-only)"
        SERVICE = actors.SERVICE
        ADMIN = actors.ADMIN

    role = models.CharField(max_length=16, choices=Role, default=Role.TENANT)
    email = models.CharField(max_length=254, default="")
    is_active = models.BooleanField(default=True)
    session_generation = models.IntegerField(default=0)
    """Raising it ends every session, for good."""

    objects: ClassVar[BaseUserManager[Self]] = BaseUserManager()
    USERNAME_FIELD = "name"

    def get_session_auth_hash(self) -> str:
        return super().get_session_auth_hash() + (f"-{self.session_generation}" if self.session_generation else "")


class Membership(models.Model):
    class Role(models.TextChoices):
        MANAGER = actors.MANAGER
        MEMBER = actors.MEMBER
        READER = actors.READER

    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "project"], name="one_role_per_project")]


class Token(Named):
    name = models.CharField(max_length=255)
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    digest = models.CharField(max_length=64, unique=True)
    """SHA-256 of the secret, which is shown once and never stored."""
    read_only = models.BooleanField(default=False)
    expires_at = models.DateTimeField(null=True)


class SshKey(Named):
    name = models.CharField(max_length=255)
    user = models.ForeignKey(User, models.CASCADE, related_name="ssh_keys")
    public_key = models.TextField()
    fingerprint = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "name"], name="one_key_name_per_user")]
