"""Posts signed bodies to a webhook's receiver, at an address that was checked."""

import asyncio
import base64
import hmac
import socket
import ssl
import time
from functools import cache

import httpx
from django.conf import settings

from portal.notices import addresses
from portal.notices.webhooks import SECRET_PREFIX

TIMEOUT_SECONDS = 15
MAX_REPLY_BYTES = 65_536


class Undelivered(Exception):
    def __init__(self, message: str, status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code


def signed_headers(secret: str, id: str, body: bytes) -> dict[str, str]:
    """As Standard Webhooks has them."""
    timestamp, key = str(int(time.time())), base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    signature = base64.b64encode(hmac.digest(key, f"{id}.{timestamp}.".encode() + body, "sha256")).decode()
    return {"webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": f"v1,{signature}"}


@cache
def _authorities() -> ssl.SSLContext:
    return ssl.create_default_context()


async def resolve(host: str) -> list[str]:
    # Not the loop's own lookup, whose few threads one slow name server could fill.
    found = await asyncio.to_thread(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


class Receiver(httpx.AsyncClient):
    """The name is looked up once, and connections go to that very address, so a later answer cannot lead elsewhere."""

    def __init__(self, url: str) -> None:
        super().__init__(verify=_authorities(), trust_env=False, timeout=httpx.Timeout(None, connect=5))
        self._url, self._addresses = httpx.URL(url), list[str]()

    async def deliver(self, headers: dict[str, str], body: bytes) -> int:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                status = await self._post_to_any(headers, body)
        except (TimeoutError, httpx.TimeoutException):
            raise Undelivered("The receiver did not answer in time.") from None
        except (socket.gaierror, UnicodeError):
            raise Undelivered("The receiver's name does not resolve.") from None
        except httpx.ConnectError as error:
            raise Undelivered(f"Cannot connect to the receiver: {str(error)[:200]}") from None
        except (httpx.HTTPError, OSError):
            raise Undelivered("The receiver broke off, or does not speak HTTP.") from None
        if not httpx.codes.is_success(status):
            redirect = " Redirects are not followed." if httpx.codes.is_redirect(status) else ""
            raise Undelivered(f"The receiver answered {status}.{redirect}", status)
        return status

    async def _post_to_any(self, headers: dict[str, str], body: bytes) -> int:
        if not self._addresses:
            found = await resolve(self._url.raw_host.decode())
            self._addresses = [each for each in found if addresses.is_allowed(each, settings.WEBHOOK_ALLOWED_NETWORKS)]
        if not self._addresses:
            raise Undelivered(f"The receiver is at {addresses.REFUSED}")
        while len(self._addresses) > 1:
            try:
                return await self._post(headers, body)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                del self._addresses[0]
        return await self._post(headers, body)

    async def _post(self, headers: dict[str, str], body: bytes) -> int:
        own = {"Host": self._url.netloc.decode(), "Content-Type": "application/json", "User-Agent": "Moorage"}
        pinned, name = self._url.copy_with(host=self._addresses[0]), {"sni_hostname": self._url.raw_host.decode()}
        async with self.stream("POST", pinned, headers=own | headers, content=body, extensions=name) as reply:
            # Read only so that the connection can be used again. Nothing of it is kept.
            async for _ in reply.aiter_raw():
                if reply.num_bytes_downloaded > MAX_REPLY_BYTES:
                    break
        return reply.status_code
