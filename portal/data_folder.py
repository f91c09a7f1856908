"""The folder that holds the SQLite file and the generated keys. Only its owner may read them."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

from platformdirs import user_data_path


def path() -> Path:
    return Path(os.environ.get("MOORAGE_DATA_DIR") or user_data_path("moorage")).expanduser().absolute()


def switch_to_demo() -> None:
    """The demo never touches a real installation's data, wherever that is."""
    # Settings report a folder that cannot be made.
    with contextlib.suppress(OSError):
        path().mkdir(mode=0o700, parents=True, exist_ok=True)
    os.environ["MOORAGE_DATA_DIR"] = str(path() / "demo")
    for name in ("MOORAGE_DATABASE_URL", "MOORAGE_REDIS_URL"):
        os.environ.pop(name, None)
    # So that a failover can be watched.
    os.environ.setdefault("MOORAGE_HOST_DOWN_SECONDS", "24")
    os.environ.setdefault("MOORAGE_FENCE_GRACE_SECONDS", "5")


def private_file(name: str) -> Path:
    path().mkdir(mode=0o700, parents=True, exist_ok=True)
    return create_private(path() / name)


def create_private(name: str | Path) -> Path:
    file = Path(name)
    if not file.exists():
        file.touch(mode=0o600)
    return file


def secret_key(name: str = "secret_key") -> str:
    file = path() / name
    if not file.exists():
        path().mkdir(mode=0o700, parents=True, exist_ok=True)
        # Linking a finished file lets processes that start together agree on one whole key.
        with tempfile.NamedTemporaryFile("w", dir=path()) as draft:
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, file)
    return file.read_text().strip()
