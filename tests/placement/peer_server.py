"""OpenStack's own Placement server, on a loopback port."""

import os
import socket
import subprocess
from contextlib import contextmanager

import httpx

TOKEN = "admin"
SETTINGS = """
[DEFAULT]
log_options = false
default_log_levels = placement=WARNING,alembic=WARNING,stevedore=WARNING,oslo_policy=ERROR,py.warnings=ERROR
[api]
auth_strategy = noauth2
[oslo_policy]
policy_file = policy.yaml
[placement_database]
connection = {database}
sync_on_startup = false
sqlite_synchronous = false
"""


@contextmanager
def running(environment, folder, database=None, workers=1, settings=""):
    """Yield the server's URL. `database` is a SQLAlchemy URL; the default is a SQLite file in `folder`."""
    config = folder / "placement.conf"
    config.write_text(SETTINGS.format(database=database or f"sqlite:///{folder}/placement.db") + settings)
    (folder / "policy.yaml").write_text('"placement:reshaper:reshape": "role:admin"')
    with (folder / "placement.log").open("a") as log, socket.create_server(("127.0.0.1", 0)) as listener:
        output = {"stdout": log, "stderr": log, "cwd": folder}
        manage = [environment / "bin/placement-manage", "--config-file", config, "db", "sync"]
        subprocess.run(manage, check=True, **output)
        options = [f"--bind=fd://{listener.fileno()}", f"--workers={workers}", "--timeout=120", "--graceful-timeout=1"]
        server = subprocess.Popen(
            [environment / "bin/gunicorn", *options, "placement.wsgi.api:application"],
            env={**os.environ, "OS_PLACEMENT_CONFIG_DIR": str(folder), "HOME": str(folder)},
            pass_fds=[listener.fileno()],
            **output,
        )
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            # The socket is listening already, so this waits until a worker has started.
            httpx.get(url, timeout=120, trust_env=False).raise_for_status()
            yield url
        finally:
            server.terminate()
            server.wait()
