"""Mediated devices, such as slices of a GPU. The kernel forgets them when the host restarts."""

from pathlib import Path
from uuid import UUID, uuid5

from scheduler.agent.drivers.base import DriverError


def ids(guest: UUID, key: str, count: int) -> list[str]:
    return [str(uuid5(guest, f"{key}/{number}")) for number in range(count)]


def create(type_folder: Path, id: str) -> None:
    if not (type_folder / "devices" / id).exists():
        _write(type_folder / "create", id)


def remove(sysfs: Path, id: str) -> None:
    if (folder := sysfs / "bus/mdev/devices" / id).exists():
        _write(folder / "remove", "1")


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text)
    except OSError as error:
        raise DriverError(f"The kernel refused to {path.name} a mediated device: {error}") from error
