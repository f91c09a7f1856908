"""A host's cache of disk images, named by their SHA-256."""

import hashlib
import json
import os
import re
import shutil
import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx

from scheduler.agent.drivers.base import CHECK_SECONDS, DriverError, give_up_if_unwanted, run
from scheduler.agent.drivers.machine import GIB
from scheduler.agent.protocol import Image

DOWNLOAD_SECONDS = 3600
KEEP_UNUSED_SECONDS = 7 * 24 * 3600
_COMPRESSED_MAGIC = (b"\x1f\x8b\x08", b"\xfd7zXZ\x00", b"\x28\xb5\x2f\xfd", b"BZh", b"PK\x03\x04", b"7z\xbc\xaf")


@dataclass(frozen=True)
class Disk:
    format: str
    size: int


class ImageCache:
    """Guests hold hard links to their images, so pruning the cache can never break one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._checked: set[str] = set()

    def has(self, image: Image) -> bool:
        digest = image.sha256.lower()
        return digest in self._checked and (self.folder / f"{digest}.img").exists()

    def link(self, image: Image, target: Path, most_bytes: int) -> Disk:
        """Put the checked image at `target`, fetching it first if need be."""
        digest = image.sha256.lower()
        if not re.fullmatch("[0-9a-f]{64}", digest):
            raise DriverError("The image has no SHA-256, so it cannot be checked.")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.folder / f"{digest}.img"
        with _held(self._locks[digest]):
            if not (path.exists() and (digest in self._checked or _sha256(path) == digest)):
                self._download(image.url, digest, path, most_bytes)
            self._checked.add(digest)
            disk = inspect(path)
            path.touch()
            os.link(path, target)
        self._prune()
        return disk

    def _download(self, url: str, digest: str, path: Path, most_bytes: int) -> None:
        partial = path.with_suffix(".part")
        try:
            _fetch(url, partial, min(most_bytes, shutil.disk_usage(self.folder).free))
            found = _sha256(partial)
            if found != digest:
                raise DriverError(f"The image's SHA-256 is {found}, not the expected {digest}.")
            partial.chmod(0o444)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _prune(self) -> None:
        for path in self.folder.glob("*.img"):
            lock = self._locks[path.stem]
            if lock.acquire(blocking=False):
                try:
                    status = path.stat()
                    if status.st_nlink == 1 and time.time() - status.st_mtime > KEEP_UNUSED_SECONDS:
                        path.unlink()
                except FileNotFoundError:
                    pass
                finally:
                    lock.release()


@contextmanager
def _held(lock: threading.Lock) -> Iterator[None]:
    """Another guest may be downloading the same image for an hour."""
    while not lock.acquire(timeout=CHECK_SECONDS):
        give_up_if_unwanted()
    try:
        yield
    finally:
        lock.release()


def inspect(path: Path) -> Disk:
    """Accepts raw and self-contained qcow2 only: an image that names another file could read the host's."""
    with path.open("rb") as file:
        start = file.read(512)
    # To qemu-img, whatever it does not know is raw.
    if start.startswith(_COMPRESSED_MAGIC):
        raise DriverError("The image is a compressed archive. Use a raw or qcow2 disk image.")
    if start[257:262] == b"ustar":
        raise DriverError("The image is a tar archive, such as an OVA. Use a raw or qcow2 disk image.")
    found = json.loads(run("qemu-img", "info", "--force-share", "--output=json", path))
    if found["format"] == "raw":
        return Disk("raw", path.stat().st_size)
    if found["format"] != "qcow2":
        raise DriverError(f"The image's format is {found['format']}. Convert it with `qemu-img convert -O qcow2`.")
    if "backing-filename" in found or "data-file" in found["format-specific"]["data"]:
        raise DriverError("The image refers to another file. Flatten it with `qemu-img convert`.")
    if found.get("encrypted"):
        raise DriverError("The image is encrypted, and the host has no key for it.")
    return Disk("qcow2", found["virtual-size"])


def _fetch(url: str, path: Path, most_bytes: int) -> None:
    deadline = time.monotonic() + DOWNLOAD_SECONDS
    try:
        with closing(_chunks(url)) as chunks, path.open("wb") as file:
            for chunk in chunks:
                give_up_if_unwanted()
                if file.tell() + len(chunk) > most_bytes:
                    raise DriverError(f"The image is larger than the {most_bytes / GIB:.3g} GB available for it.")
                if time.monotonic() > deadline:
                    raise DriverError(f"The image did not download within {DOWNLOAD_SECONDS} seconds.")
                file.write(chunk)
            file.flush()
            os.fsync(file.fileno())
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        raise DriverError(f"The image could not be fetched: {str(error) or type(error).__name__}") from error


def _chunks(url: str) -> Generator[bytes, None, None]:
    parts = urlsplit(url)
    if parts.scheme == "file":
        with open(unquote(parts.path), "rb") as file:
            yield from iter(lambda: file.read(2**20), b"")
        return
    # By default httpx trusts a list of its own, and not the system's certificate authorities.
    with httpx.stream("GET", url, follow_redirects=True, timeout=60, verify=ssl.create_default_context()) as reply:
        if reply.status_code != 200:
            raise DriverError(f"The image's server answered {reply.status_code}.")
        yield from reply.iter_bytes()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
