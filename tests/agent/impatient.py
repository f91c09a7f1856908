"""`moorage` with less patience for a stalled console."""

import os

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
django.setup()

from portal import cli  # noqa: E402
from portal.live.console import viewer  # noqa: E402

assert viewer.STALL_SECONDS
viewer.STALL_SECONDS = 10
cli.main()
