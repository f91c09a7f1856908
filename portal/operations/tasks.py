from axes.handlers.proxy import AxesProxyHandler
from axes.models import AccessAttempt
from celery import shared_task
from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone

from portal.notices import notices


@shared_task
def prune_logins() -> None:
    SessionStore.clear_expired()
    AccessAttempt.objects.filter(attempt_time__lt=timezone.now() - settings.AXES_COOLOFF_TIME).delete()
    AxesProxyHandler.reset_logs(age_days=settings.RETENTION_DAYS["audit"])


@shared_task
def prune_notices() -> None:
    notices.prune()
