"""Chat URLs, and the process that sends to one."""

import asyncio
import os
import re
import sys
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import orjson
from django.conf import settings

from portal.notices import addresses

# Apprise can also write to the server's own log or desktop, and read files that a URL names. So both lists are closed.
SELF_HOSTED = ("mmost", "rocket", "matrix", "ntfy", "gotify", "json")
SERVICES = (
    *("slack", "discord", "gchat", "tgram", "workflows", "zulip"),
    *(name + tls for name in SELF_HOSTED for tls in ("", "s")),
)
OPTIONS = frozenset(["to", "channel", "channels", "mode", "token", "auth", "priority", "thread", "topic", "pa"])
TIMEOUT_SECONDS = 30
_PASSED_ON = ("PATH", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
_MENTION = re.compile(r"[@<]")


def checked(url: str) -> str:
    if not url:
        return url
    parts = urlsplit(url)
    if parts.scheme not in SERVICES or url.count("://") != 1 or re.search(r"\s", url):
        raise ValueError(f"Must be one Apprise URL that starts with {', '.join(f'{each}://' for each in SERVICES)}")
    # Apprise reads a query past a # and splits it at a ; too.
    for name, _ in parse_qsl(re.sub("[;?#]", "&", url.partition("?")[2]), keep_blank_values=True):
        if name not in OPTIONS:
            raise ValueError(f"Cannot have the option '{name[:40]}'. It may have {', '.join(sorted(OPTIONS))}")
    if parts.scheme.removesuffix("s") in SELF_HOSTED:
        addresses.check_host(parts.hostname or "", settings.WEBHOOK_ALLOWED_NETWORKS)
    return url


def _inert(text: str) -> str:
    """A request named @everyone must not ring a whole channel."""
    return _MENTION.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)


async def send(url: str, title: str, body: str) -> str | None:
    """What went wrong, if anything."""
    order = {"url": url, "title": _inert(title), "body": _inert(body), "allowed": settings.WEBHOOK_ALLOWED_NETWORKS}
    sender = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "portal.notices.chat_sender"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        cwd=Path(__file__).parents[2],
        # No proxy, which would hide the address from the guard, and none of the server's secrets or its ~/.netrc.
        env={"NETRC": os.devnull} | {name: os.environ[name] for name in _PASSED_ON if name in os.environ},
    )
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            said, _ = await sender.communicate(orjson.dumps(order))
        return orjson.loads(said) if sender.returncode == 0 else "The message could not be sent to this chat URL."
    except TimeoutError:
        return f"The chat service did not answer within {TIMEOUT_SECONDS} seconds."
    finally:
        if sender.returncode is None:
            sender.kill()
            await sender.wait()
