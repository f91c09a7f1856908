"""Keeps the ledger and etcd in step. It acts on how each key stands now, so any step is safe to take again."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import orjson
from django.db import InterfaceError, OperationalError, connection

from portal.etcd import mirror, values
from portal.etcd.client import Entry, Etcd, EtcdError
from scheduler.actions.accounting import ledger
from scheduler.actions.scheduling import worker
from scheduler.actions.workloads import etcd as actions
from scheduler.actions.workloads.admission import NewRequest
from scheduler.actors import ADMIN, Actor
from scheduler.errors import Conflict, Invalid, Refusal, Unavailable
from scheduler.models import EtcdKey, Provider, Request, Status
from scheduler.queries.accounting import snapshots

logger = logging.getLogger(__name__)
BRIDGE = Actor("etcd bridge", ADMIN)
LEDGER_POLL_SECONDS = 0.25
REFUSAL_RETRY_SECONDS = 10
_PASSING = (EtcdError, Unavailable, OperationalError, InterfaceError)


class Bridge:
    def __init__(self, etcd: Etcd, root: str, project: str) -> None:
        self.etcd, self.hosts, self.vms = etcd, f"{root}host/".encode(), f"{root}vm/".encode()
        with ledger.write(BRIDGE) as tx:
            self.project = str(actions.ensure_project(tx, project).id)
        self.inbox: SimpleQueue[mirror.KeyUpdates] = SimpleQueue()
        self.stopping = threading.Event()
        self._entries: dict[bytes, Entry] = {}
        self._unlisted = {self.hosts, self.vms}
        self._listed_anew: set[bytes] = set()
        self._due: set[bytes] = set()
        self._refused: set[bytes] = set()
        self._complaints: dict[bytes, str] = {}
        self._hosts_as_stored: dict[bytes, object] = {}
        self._revision, self._retry_at = 0, 0.0

    def run(self) -> None:
        for prefix in (self.hosts, self.vms):
            arguments = self.etcd, prefix, self.inbox, self.stopping
            threading.Thread(target=mirror.follow, args=arguments, name="etcd", daemon=True).start()
        while not self.stopping.is_set():
            try:
                self.take_updates(LEDGER_POLL_SECONDS)
                self.settle()
            except _PASSING as error:
                logger.warning("Will try again. %s", error)
                connection.close()
                self.stopping.wait(mirror.RETRY_SECONDS)

    def take_updates(self, wait: float) -> None:
        with suppress(Empty):
            for _ in range(max(self.inbox.qsize(), 1)):
                news = self.inbox.get(timeout=wait)
                if news.whole:
                    self._entries = {
                        key: each for key, each in self._entries.items() if not key.startswith(news.prefix)
                    }
                    self._unlisted.discard(news.prefix)
                    self._listed_anew.add(news.prefix)
                for entry in news.entries:
                    self._entries[entry.key] = entry
                    self._due.add(entry.key)

    def settle(self) -> None:
        # Until both lists are in, a VM that runs already could lose its room to a new one.
        if self._unlisted:
            return
        if self._listed_anew:
            self._due |= self._keys_in_ledger(self._listed_anew)
            self._listed_anew.clear()
        if time.monotonic() > self._retry_at:
            self._due |= self._refused
            self._retry_at = time.monotonic() + REFUSAL_RETRY_SECONDS
        self._work_through_due()
        revision = snapshots.head().revision
        if revision != self._revision:
            worker.schedule_pending()
            changed = EtcdKey.objects.filter(request__revision__gt=self._revision, key__startswith=self.vms.decode())
            self._due |= {key.encode() for key in changed.values_list("key", flat=True)}
            self._revision = revision
            self._work_through_due()

    def _keys_in_ledger(self, prefixes: set[bytes]) -> set[bytes]:
        hosts = Provider.objects.filter(is_host=True, traits__name=actions.TRAIT).values_list("name", flat=True)
        keys = [*(self.hosts + name.encode() for name in hosts), *(link.key.encode() for link in EtcdKey.objects.all())]
        return {key for key in keys if key.startswith(tuple(prefixes))}

    def _work_through_due(self) -> None:
        for entry in sorted((self._entries.get(key) or Entry(key, None) for key in self._due), key=self._urgency):
            if self.stopping.is_set():
                return
            self._attempt(entry, self._settle_host if entry.key.startswith(self.hosts) else self._settle_vm)
            self._due.discard(entry.key)
            if entry.value is None:
                self._entries.pop(entry.key, None)
                self._complaints.pop(entry.key, None)

    def _urgency(self, entry: Entry) -> tuple[bool, bool, int]:
        """Hosts, then the VMs that have a host or are gone, then new ones from the oldest."""
        with suppress(Invalid):
            is_new = entry.value is not None and values.status_of(values.load(entry.value)) == Status.REQUESTED_NEW
            return entry.key.startswith(self.vms), is_new, entry.created
        return entry.key.startswith(self.vms), False, entry.created

    def _attempt(self, entry: Entry, settle: Callable[[Entry], None]) -> None:
        """No one value may stop the rest. One that the ledger refuses for now is tried again later."""
        self._refused.discard(entry.key)
        try:
            settle(entry)
            self._complaints.pop(entry.key, None)
        except _PASSING:
            raise
        except Refusal as refusal:
            if self._complaints.get(entry.key) != refusal.message:
                self._complaints[entry.key] = refusal.message
                logger.warning("Skipped %r: %s", entry.key.decode(errors="replace")[:300], refusal.message)
            if isinstance(refusal, Conflict) or refusal.code == "unknown_reference":
                self._refused.add(entry.key)
        except Exception:
            logger.exception("Skipped %r", entry.key.decode(errors="replace")[:300])

    def _settle_host(self, entry: Entry) -> None:
        name, totals, alive = values.name_of(entry.key, self.hosts), {}, False
        if entry.value is not None:
            host = values.load(entry.value)
            totals, alive = values.amounts(host, round_up=False), host.get("status", "ALIVE") == "ALIVE"
            if not any(totals.values()):
                raise Invalid("The host has no size. Give it specs or resources.")
        elif not Provider.objects.filter(name=name, traits__name=actions.TRAIT).exists():
            self._hosts_as_stored.pop(entry.key, None)
            return
        # Tools write a heartbeat into the value every few seconds.
        if self._hosts_as_stored.get(entry.key) != (totals, alive):
            _write(actions.put_host, name, totals, alive=alive)
            self._hosts_as_stored[entry.key] = totals, alive

    def _settle_vm(self, entry: Entry) -> None:
        name = values.name_of(entry.key, self.vms)
        key, vm = entry.key.decode(), {"status": Status.DELETED} if entry.value is None else values.load(entry.value)
        status, host = values.status_of(vm), values.host_of(vm, self.hosts)
        link = EtcdKey.objects.select_related("request__host").filter(key=key).first()
        request = link.request if link else None
        never_placed = not host and not (request and request.host)
        if status == Status.DELETED or (status == Status.REQUESTED_DELETE and never_placed):
            if link:
                _write(actions.release, key)
        elif status == Status.REQUESTED_NEW or (host and not link):
            named = {} if status == Status.REQUESTED_NEW else {"candidate_hosts": [host]}
            wanted = values.request_for(vm, name=name, project=self.project, **named)
            if link is None or link.fingerprint != _fingerprint(entry, wanted):
                _write(actions.admit, key, _fingerprint(entry, wanted), wanted)
            else:
                self._answer(entry, request, vm)
        elif link and status != Status.REQUESTED_DELETE:
            self._answer(entry, request, vm)

    def _answer(self, entry: Entry, request: Request | None, vm: dict[str, Any]) -> None:
        """If the value has changed since it was read, the swap does nothing and the watch brings the change."""
        assert entry.value
        patch, key, status = partial(values.patched, entry.value), entry.key.decode(), values.status_of(vm)
        if request is None or request.status in (Status.REQUESTED_DELETE, Status.DELETED):
            self.etcd.swap(entry, patch({"status": Status.REQUESTED_DELETE}))
        elif request.host is None and status != Status.REQUESTED_NEW and request.reason:
            raise Conflict(f"It is {status} there, but cannot have its claim. {request.reason}")
        elif request.host is None:
            logger.info("%r waits. %s", key, request.reason or "")
        elif status == Status.REQUESTED_NEW:
            self.etcd.swap(entry, patch({"status": Status.SCHEDULED_DEPLOY, "host": request.host.name}))
        else:
            if actions.reports_due(request, status):
                _write(actions.follow_status, key, status)
            if move := actions.move_due(request, values.host_of(vm, self.hosts), values.request_for(vm)):
                _write(actions.follow_move, key, move)


def _fingerprint(entry: Entry, wanted: NewRequest) -> str:
    asked = wanted.model_dump(include={"resources", *values.WISHES})
    return hashlib.blake2b(
        orjson.dumps([entry.created, asked], option=orjson.OPT_SORT_KEYS), digest_size=16
    ).hexdigest()


def _write(action: Callable[..., None], *arguments: Any, **options: Any) -> None:
    with ledger.write(BRIDGE) as tx:
        action(tx, *arguments, **options)
