"""Other writes wait for a large import, however long it holds the lock, and reads go on meanwhile."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler.actions.imports.imports import ROWS_AT_ONCE

# It dawdles once the lock is held, for longer than other writes usually wait.
SLOW_IMPORT = """
import os, sys, time, django
os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
django.setup()
from scheduler.actions.accounting import ledger
from scheduler.actions.imports import imports
from scheduler.actors import COMMAND_LINE
from scheduler.files import read_file
from scheduler.models import Project

text = "name,vcpus\\n" + "".join(f"h{sys.argv[1]}-{n},4\\n" for n in range(int(sys.argv[1])))
with ledger.write(COMMAND_LINE) as tx:
    imports.import_file(tx, read_file("hosts", text.encode(), None))
    print("holding", flush=True)
    for _ in range(60):
        time.sleep(0.1)
        Project.objects.exists()
"""


@pytest.mark.parametrize("kind", ["embedded", "production"])
def test_writes_outwait_a_large_import_but_not_a_write_that_is_merely_stuck(request, kind):
    site = request.getfixturevalue(kind)
    site.env |= {"MOORAGE_LOCK_TIMEOUT_SECONDS": "2", "MOORAGE_HTTP_THREADS": "5"}
    site.serve("web")
    admins = []
    for name in "abcd":
        site.api.post("users/", {"name": name, "role": "admin"})
        admins.append(site.client(site.api.post("tokens/", {"user": name})["token"]))

    def statuses_beside(rows, writers):
        command = [sys.executable, "-c", SLOW_IMPORT, str(rows)]
        with subprocess.Popen(command, env=site.env, stdout=subprocess.PIPE) as holder, ThreadPoolExecutor(8) as pool:
            assert holder.stdout.readline() == b"holding\n"
            calls = [pool.submit(by.call, "POST", "flavors/", flavor(f"{rows}-{n}")) for n, by in enumerate(writers)]
            for _ in range(10):
                assert site.api.get("hosts/?limit=1")["results"] == [] or rows == 1
            return {call.result().status_code for call in calls}

    assert statuses_beside(ROWS_AT_ONCE + 1, admins * 2) == {201}
    assert statuses_beside(1, admins[:1]) == {503}
    assert len(site.api.all("hosts/")) == ROWS_AT_ONCE + 2


def flavor(name):
    return {"name": name, "resources": {"VCPU": 1}}
