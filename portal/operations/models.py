from django.conf import settings
from django.db import models


class SharedKey(models.Model):
    """The one row with the key that signs sessions, so that a login holds on every machine."""

    value = models.CharField(max_length=255)


class SignOn(models.Model):
    """Who a user is at the OpenID provider. Names there can change or be reused; the subject cannot."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="sign_on")
    issuer = models.CharField(max_length=1024)
    subject = models.CharField(max_length=255)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_per_subject")]
