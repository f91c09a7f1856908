"""The product's settings, in a data folder of their own."""

import atexit
import os
import shutil
import tempfile

for _name in ("DATA_DIR", "DATABASE_URL", "REDIS_URL", "PUBLIC_URL", "BOOTSTRAP_TOKEN", "SECRET_KEY"):
    os.environ.pop(f"MOORAGE_{_name}", None)
_folder = os.environ["MOORAGE_DATA_DIR"] = tempfile.mkdtemp(prefix="moorage-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)
if os.environ.get("MOORAGE_TEST_DATABASE") == "postgresql":
    # conftest.py starts the server and fills in its port.
    os.environ["MOORAGE_DATABASE_URL"] = "postgresql://postgres@127.0.0.1/postgres"

from portal.settings import *  # noqa: E402, F403
from portal.settings import DATABASES, SQLITE_FILE  # noqa: E402

if SQLITE_FILE:
    # A file, as in real use: threads lock an in-memory database differently.
    DATABASES["default"]["TEST"] = {"NAME": f"{_folder}/test.sqlite3"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
