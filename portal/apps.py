from django.apps import AppConfig
from django.conf import settings


class PortalConfig(AppConfig):
    name = "portal"

    def ready(self) -> None:
        # Without Redis only the server can wake itself, and it sets that up when it starts.
        if settings.REDIS_URL:
            from portal import wakeups

            wakeups.install()
