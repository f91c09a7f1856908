"""HTTP goes through Django's WSGI handler on a fixed set of threads, which is about 2 ms quicker than its ASGI one."""

import os

from channels.routing import ProtocolTypeRouter
from django.conf import settings
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
_django = get_wsgi_application()

from portal import interpreter, wakeups  # noqa: E402
from portal.http.gateway import Gateway  # noqa: E402
from portal.live import lifespan  # noqa: E402
from portal.live.routing import websockets  # noqa: E402

interpreter.tune()
wakeups.install()
application = ProtocolTypeRouter(
    {"http": Gateway(_django, settings.HTTP_THREADS), "websocket": websockets, "lifespan": lifespan.run}
)
