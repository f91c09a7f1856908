"""`moorage` with every poll taken out, so that whatever happens was brought about by a wake-up."""

import os
import sys
from pathlib import Path

import django
from django.conf import settings

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[2])
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    django.setup()

    from portal import cli
    from portal.live import feed

    assert settings.CELERY_BEAT_SCHEDULE and feed.POLL_SECONDS
    settings.CELERY_BEAT_SCHEDULE.clear()
    feed.POLL_SECONDS = 3600
    cli.main()
