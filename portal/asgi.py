"""HTTP goes through Django's WSGI handler on a fixed set of threads, which is about 2 ms quicker than its ASGI one."""

import gc
import os
import sys

from channels.routing import ProtocolTypeRouter
from django.conf import settings
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
_django = get_wsgi_application()

from portal import wakeups  # noqa: E402
from portal.http.gateway import Gateway  # noqa: E402
from portal.live import lifespan  # noqa: E402
from portal.live.routing import websockets  # noqa: E402

# A large reply makes tens of thousands of short-lived objects. By default they would set off full collections,
# each of which walks the whole fleet's snapshot.
gc.set_threshold(50_000)
# A small call gives up the interpreter at each query. Beside a long call, it would wait 5 ms to get it back each time.
sys.setswitchinterval(0.0002)
wakeups.install()
application = ProtocolTypeRouter(
    {"http": Gateway(_django, settings.HTTP_THREADS), "websocket": websockets, "lifespan": lifespan.run}
)
