from typing import Any

from django.conf import settings

from portal import server
from portal.management.serving import ServingCommand


class Command(ServingCommand):
    help = "Serve pages, REST, Placement and websockets. `moorage worker` does the scheduling."
    unattended = True

    def handle(self, *args: Any, **options: Any) -> None:
        listener = self.listen_and_prepare(options)
        self.say(f"Moorage is at {settings.PUBLIC_URL or server.local_url(listener)}/")
        server.serve(listener, options["workers"])
