"""Sends one chat message with Apprise, in a process of its own that can connect only to allowed addresses.

Apprise makes its own connections and follows redirects, so the guard is on this interpreter's sockets.
"""

import json
import logging
import socket
import sys
from typing import Any

from portal.notices import addresses


class Refused(BaseException):
    """Not an `Exception`, so that no library takes it for a fault of the network and tries another way."""


def guard_sockets(allowed: list[str]) -> None:
    def check(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.sendto", "socket.sendmsg") and arguments[1] is not None:
            try:
                is_ip = arguments[0].family in (socket.AF_INET, socket.AF_INET6)
                permitted = is_ip and addresses.is_allowed(arguments[1][0], allowed)
            except ValueError:
                permitted = False  # A name would be resolved after this check.
            if not permitted:
                raise Refused

    sys.addaudithook(check)


def send(url: str, title: str, body: str) -> str | None:
    """What went wrong, if anything. Apprise's own log is left out, since it may quote the URL or the reply."""
    import apprise

    logging.disable()
    services = apprise.Apprise(asset=apprise.AppriseAsset(app_id="Moorage", app_desc="Moorage", async_mode=False))
    if not services.add([url]) or len(services) != 1:
        return "The chat URL is not complete for its service."
    try:
        sent = services.notify(body=body, title=title, body_format=apprise.NotifyFormat.TEXT)
    except Refused:
        return f"The chat service is at {addresses.REFUSED}"
    return None if sent else "The chat service could not be reached, or refused the message."


if __name__ == "__main__":
    order = json.load(sys.stdin)
    guard_sockets(order.pop("allowed"))
    print(json.dumps(send(**order)))
