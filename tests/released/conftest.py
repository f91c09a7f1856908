import sys

import pytest

from tests import parts

RELEASE = "e63e57f"


@pytest.fixture(scope="session")
def released_source(tmp_path_factory):
    return parts.source_at(RELEASE, tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def released(released_source):
    """The released `moorage` command. Python imports from a script's own folder before any other."""
    return [sys.executable, str(released_source / "manage.py")]
