"""A virtual environment with OpenStack's Placement server, test suite and clients, apart from our own.

`python -m tests.placement.peer` builds it ahead of the tests and prints its folder.
"""

import fcntl
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

from platformdirs import user_cache_path

REQUIREMENTS = Path(__file__).with_name("peer-requirements.txt")
SCRIPTS = Path(__file__).with_name("peer_scripts")


def folder(requirements=REQUIREMENTS):
    recipe = requirements.read_bytes() + sys.version.encode()
    cache = Path(os.environ.get("MOORAGE_PEER_CACHE") or user_cache_path("moorage-tests"))
    return cache / f"peers-{hashlib.sha256(recipe).hexdigest()[:12]}"


def build(requirements=REQUIREMENTS):
    """Return the environment's folder, making it first if need be. Raises CalledProcessError when pip fails."""
    target = folder(requirements)
    finished = target / "finished"
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            venv.create(target, clear=True, with_pip=True, symlinks=True)
            # The list is complete, so there is nothing to resolve; and most of Nova is never imported.
            options = ["--quiet", "--no-deps", "--no-compile", "--disable-pip-version-check"]
            subprocess.run([target / "bin/python", "-m", "pip", "install", *options, "-r", requirements], check=True)
            finished.touch()
    return target


if __name__ == "__main__":
    print(build())
