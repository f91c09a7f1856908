"""The four calls that the bridge needs, over etcd's JSON gateway.

etcd3gw does not tell its caller when a watch is compacted or cut off, and resuming depends on just that.
"""

import ssl
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx
import orjson

PAGE = 1000
# A watch that is silent for this long is opened again, in case its connection died unnoticed.
QUIET_SECONDS = 60


class EtcdError(Exception):
    pass


@dataclass(frozen=True)
class Entry:
    key: bytes
    value: bytes | None
    """None once the key is deleted."""
    created: int = 0
    modified: int = 0


class Etcd:
    def __init__(self, urls: Sequence[str], tls: ssl.SSLContext, login: tuple[str, str] | None = None) -> None:
        self.urls, self.login = list(urls), login
        self.http = httpx.Client(verify=tls, timeout=10, trust_env=False)
        self._url = self.urls[0]
        self._token: str | None = None

    def list(self, prefix: bytes) -> tuple[list[Entry], int]:
        """Every key under the prefix, all at the one revision that is returned with them."""
        entries: list[Entry] = []
        asked = _range(prefix) | {"limit": PAGE}
        while True:
            page = self._call("kv/range", asked)
            asked.setdefault("revision", int(page["header"]["revision"]))
            entries += map(_entry, page.get("kvs", []))
            if not page.get("more"):
                return entries, asked["revision"]
            asked["key"] = _text(entries[-1].key + b"\0")

    def watch(self, prefix: bytes, after: int) -> Iterator[Entry]:
        """Each change after the revision. It ends only by an error, as when that revision has been compacted."""
        while True:
            asked = {"create_request": _range(prefix) | {"start_revision": after + 1}}
            with self._post("watch", asked, httpx.Timeout(10, read=QUIET_SECONDS)) as reply:
                try:
                    for line in filter(None, reply.iter_lines()):
                        for entry in _changes(orjson.loads(line)):
                            after = entry.modified
                            yield entry
                except httpx.ReadTimeout:
                    continue
                raise EtcdError("The watch was closed.")

    def swap(self, entry: Entry, value: bytes) -> bool:
        """Write the value only if the key is still as it was read. A lease on the key stays."""
        key = _text(entry.key)
        unchanged = {"key": key, "target": "MOD", "result": "EQUAL", "mod_revision": entry.modified}
        put = {"request_put": {"key": key, "value": _text(value), "ignore_lease": True}}
        return self._call("kv/txn", {"compare": [unchanged], "success": [put]}).get("succeeded", False)

    def _call(self, path: str, body: dict[str, Any]) -> Any:
        with self._post(path, body) as reply:
            return orjson.loads(reply.read())

    @contextmanager
    def _post(self, path: str, body: dict[str, Any], timeout: httpx.Timeout | int = 10) -> Iterator[httpx.Response]:
        """After any failure, the next call logs in again and tries the next member."""
        # Without this header, a member that is cut off from the others keeps a watch open and silent.
        url, headers = self._url, {"Grpc-Metadata-hasleader": "true"}
        if self.login and path != "auth/authenticate":
            login = dict(zip(("name", "password"), self.login, strict=True))
            headers["Authorization"] = self._token = self._token or self._call("auth/authenticate", login)["token"]
        try:
            with self.http.stream("POST", f"{url}/v3/{path}", json=body, headers=headers, timeout=timeout) as reply:
                if reply.status_code == 404 and "json" not in reply.headers.get("Content-Type", ""):
                    raise EtcdError("It has no JSON gateway. Add `enable-grpc-gateway: true` to its config file.")
                if not reply.is_success:
                    raise EtcdError(f"It answered {reply.status_code}: {reply.read()[:200].decode(errors='replace')}")
                yield reply
        except (httpx.HTTPError, orjson.JSONDecodeError, EtcdError) as error:
            self._token, self._url = None, self.urls[(self.urls.index(url) + 1) % len(self.urls)]
            raise EtcdError(f"etcd at {url}: {str(error).strip() or type(error).__name__}") from error


def _changes(message: dict[str, Any]) -> list[Entry]:
    result = message.get("result")
    if result is None:
        raise EtcdError(f"The watch failed: {message.get('error')}")
    if result.get("canceled"):
        cause = "its revision was compacted" if result.get("compact_revision") else result.get("cancel_reason")
        raise EtcdError(f"The watch was cancelled: {cause}.")
    return [_entry(event["kv"], deleted=event.get("type") == "DELETE") for event in result.get("events", [])]


def _entry(found: dict[str, str], deleted: bool = False) -> Entry:
    value = None if deleted else b64decode(found.get("value", ""))
    return Entry(b64decode(found["key"]), value, int(found.get("create_revision", 0)), int(found["mod_revision"]))


def _range(prefix: bytes) -> dict[str, Any]:
    return {"key": _text(prefix), "range_end": _text(prefix[:-1] + bytes([prefix[-1] + 1]))}


def _text(raw: bytes) -> str:
    return b64encode(raw).decode()
