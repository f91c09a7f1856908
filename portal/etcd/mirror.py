"""Follows one prefix of etcd from a thread. After any break it lists again, so a missed change costs nothing."""

import logging
import threading
from dataclasses import dataclass
from queue import SimpleQueue

from portal.etcd.client import Entry, Etcd, EtcdError

logger = logging.getLogger(__name__)
RETRY_SECONDS = 1


@dataclass(frozen=True)
class KeyUpdates:
    prefix: bytes
    entries: list[Entry]
    whole: bool
    """These are all the keys that there are."""


def follow(etcd: Etcd, prefix: bytes, inbox: SimpleQueue[KeyUpdates], stopping: threading.Event) -> None:
    trouble = None
    while not stopping.is_set():
        try:
            entries, revision = etcd.list(prefix)
            logger.info("Read %d keys under %s at revision %d.", len(entries), prefix.decode(), revision)
            inbox.put(KeyUpdates(prefix, entries, whole=True))
            trouble = None
            for entry in etcd.watch(prefix, revision):
                inbox.put(KeyUpdates(prefix, [entry], whole=False))
        except Exception as error:
            if trouble is None and not stopping.is_set():
                unexpected = not isinstance(error, EtcdError)
                logger.warning("Will read %s again. %s", prefix.decode(), error, exc_info=unexpected)
            trouble = error
            stopping.wait(RETRY_SECONDS)
