"""The files in a pool's directory. QEMU locks each that it has open, and that lock keeps a second writer out."""

import fcntl
import json
import os
import re
import secrets
import shutil
import struct
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from scheduler.agent.drivers.base import BadGuest, DriverError, run
from scheduler.agent.drivers.machine import GIB
from scheduler.agent.protocol import MOST_LISTED, REASON_CHARACTERS, Listing, Mount, Pool, PooledDisk, Removal

ANSWER_SECONDS = 10
COPY_SECONDS = 3600
_ID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_NAME = re.compile(rf"volume-(?P<volume>{_ID})\.raw|root-(?P<root>{_ID})\.(?P<suffix>qcow2|nvram)")
_LOCAL_LOCKS = {"nolock", "local_lock=all", "local_lock=posix", "nobrl"}
_FULL = "The file system of pool {} is full."
_FLOCK = struct.Struct("hhqqi4x")


def volume_file(pool: Pool, volume: UUID) -> Path:
    return Path(pool.path, f"volume-{volume}.raw")


def root_file(pool: Pool, guest: UUID) -> Path:
    return Path(pool.path, f"root-{guest}.qcow2")


def variables_file(pool: Pool, guest: UUID) -> Path:
    """A UEFI guest's variables belong with its root disk."""
    return root_file(pool, guest).with_suffix(".nvram")


def is_pooled(path: str | Path) -> bool:
    return bool(_NAME.fullmatch(Path(path).name))


def volume_of(path: str) -> UUID | None:
    named = _NAME.fullmatch(Path(path).name)
    return UUID(named["volume"]) if named and named["volume"] else None


class Looks:
    """A call on a mount whose server is away never returns, so each look has a thread that can be left behind."""

    def __init__(self) -> None:
        self._hanging: dict[str, Future[Mount]] = {}

    def at(self, pool: Pool, may_mark: bool) -> Mount:
        if not ((earlier := self._hanging.get(pool.path)) and not earlier.done()):
            answer: Future[Mount] = Future()
            threading.Thread(target=lambda: answer.set_result(look(pool, may_mark)), daemon=True).start()
            try:
                return answer.result(ANSWER_SECONDS)
            except TimeoutError:
                self._hanging[pool.path] = answer
        return Mount(path=pool.path, problem=f"{pool.path} does not answer.")


def look(pool: Pool, may_mark: bool) -> Mount:
    """A directory is known by its marker's text and inode. All clients see the same two, and a copy does not."""
    marker = Path(pool.path, f".moorage-pool-{pool.id}")
    try:
        if not (problem := _why_unusable(pool.path)):
            if may_mark:
                _mark(marker)
            with marker.open("rb") as file:
                directory = f"{file.read(16).hex()}:{os.fstat(file.fileno()).st_ino}"
            return Mount(path=pool.path, directory=directory)
    except FileNotFoundError:
        problem = f"{pool.path} lacks the pool's marker, so the pool is not mounted there."
    except OSError as error:
        problem = f"{pool.path} cannot be used: {error.strerror}."
    return Mount(path=pool.path, problem=problem[:REASON_CHARACTERS])


def _why_unusable(path: str) -> str | None:
    if not path:
        return "The pool has no path."
    if not os.path.isdir(path):
        return f"There is no directory {path}."
    if not os.access(path, os.W_OK):
        return f"The agent may not write in {path}."
    if option := local_locking(os.path.realpath(path), Path("/proc/self/mounts").read_text(errors="replace")):
        return f"{path} is mounted with {option}, so other hosts would not see its locks."
    return None


def local_locking(path: str, mount_table: str) -> str | None:
    mounts = {fields[1].replace("\\040", " "): fields[3] for fields in map(str.split, mount_table.splitlines())}
    options = next((mounts[str(each)] for each in (Path(path), *Path(path).parents) if str(each) in mounts), "")
    return min(_LOCAL_LOCKS.intersection(options.split(",")), default=None)


def _mark(marker: Path) -> None:
    """Of hosts that race, one wins, and none reads half a marker."""
    if marker.exists():
        return
    draft = marker.with_name(f"{marker.name}.{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            file.write(secrets.token_bytes(16))
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileExistsError):
            marker.hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)


def require_closed(path: Path, noun: str) -> None:
    with path.open("r+b") as file:
        holder = fcntl.fcntl(file, fcntl.F_OFD_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0))
    if _FLOCK.unpack(holder)[0] != fcntl.F_UNLCK:
        raise BadGuest(f"A guest still has {noun} open, so the host that had it is not off. It takes one writer.")


def require_present(path: Path, disk: PooledDisk, noun: str) -> None:
    if disk.made and not path.exists():
        raise BadGuest(f"The file of {noun} is missing from pool {disk.pool.name}. An admin must put it back.")


def prepare_volume(volume: PooledDisk) -> Path:
    """For a volume that no guest may have open. A new file is one hole, and so reads as zeros."""
    path = volume_file(volume.pool, volume.id)
    require_present(path, volume, "the volume")
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        require_closed(path, "the volume")
        if os.fstat(file.fileno()).st_size < volume.size_gb * GIB:
            file.truncate(volume.size_gb * GIB)
        os.fsync(file.fileno())
    _sync(path.parent)
    return path


def require_room(pool: Pool, image: Path, image_format: str) -> None:
    measured = json.loads(run("qemu-img", "measure", "--output=json", "-f", image_format, "-O", "qcow2", image))
    if measured["required"] > shutil.disk_usage(pool.path).free:
        raise BadGuest(_FULL.format(pool.name))


def copy_root(disk: PooledDisk, image: Path, image_format: str) -> None:
    """A whole copy, since other hosts do not have this one's images. It gets its name only once it is complete."""
    path = root_file(disk.pool, disk.id)
    draft = path.with_suffix(".draft")
    draft.touch(mode=0o600)
    require_closed(draft, "the root disk")
    try:
        run(
            "qemu-img",
            "convert",
            "-f",
            image_format,
            "-O",
            "qcow2",
            image,
            draft,
            timeout=COPY_SECONDS,
            cancellable=True,
        )
        run("qemu-img", "resize", "-f", "qcow2", draft, str(disk.size_gb * GIB))
        _sync(draft)
        if disk.replace:
            variables_file(disk.pool, disk.id).unlink(missing_ok=True)
            draft.replace(path)
        else:
            path.hardlink_to(draft)
    except DriverError as error:
        if any(cause in str(error) for cause in ("No space left", "quota exceeded")):
            raise BadGuest(_FULL.format(disk.pool.name)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)
    _sync(path.parent)


def remove(pool: Pool, removal: Removal) -> None:
    if removal.root_of:
        root = root_file(pool, removal.root_of)
        paths = [root, root.with_suffix(".draft"), variables_file(pool, removal.root_of)]
    else:
        paths = [volume_file(pool, removal.id)]
    for path in paths:
        with suppress(FileNotFoundError):
            require_closed(path, "the root disk" if removal.root_of else "the volume")
            path.unlink()


def listing(pool: Pool) -> Listing:
    found = Listing(volumes={}, roots={})
    for named in filter(None, map(_NAME.fullmatch, sorted(os.listdir(pool.path)))):
        path = Path(pool.path, named[0])
        with suppress(FileNotFoundError):
            if named["volume"] and len(found.volumes) < MOST_LISTED:
                found.volumes[UUID(named["volume"])] = _gigabytes(path.stat().st_size)
            elif named["suffix"] == "qcow2" and len(found.roots) < MOST_LISTED:
                found.roots[UUID(named["root"])] = _gigabytes(_virtual_size(path))
    return found


def _virtual_size(qcow2: Path) -> int:
    """From the header, since a running guest's lock keeps qemu-img out, and a pool may hold thousands."""
    with qcow2.open("rb") as file:
        return int.from_bytes(file.read(32)[24:], "big")


def _gigabytes(size: int) -> int:
    return min(max(-(-size // GIB), 1), 2**31 - 1)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
