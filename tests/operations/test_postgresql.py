"""PostgreSQL as people set it up: another encoding, PgBouncer, several hosts, TLS."""

import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from django.core.exceptions import ImproperlyConfigured

from portal.operations import options
from tests import parts
from tests.certificates import Certificate
from tests.installation import Installation

UNITS = Path(__file__).parents[2] / "deploy/systemd"
SHOW = """
from django.db import connection
with connection.cursor() as cursor:
    cursor.execute("SELECT inet_server_port(), current_setting('lock_timeout'), current_setting('jit')")
    print(*cursor.fetchone())
"""


def session_of(site):
    """The port of the server that it reaches, and two of its settings there."""
    return site.succeed("shell", "--no-imports", "-c", SHOW).split()


def run_sql(server, sql):
    with psycopg.connect(f"postgresql://postgres@127.0.0.1:{server.port}/postgres", autocommit=True) as session:
        session.execute(sql)


@pytest.mark.parametrize(("encoding", "command"), [("SQL_ASCII", ["prepare"]), ("LATIN1", ["restore", "-"])])
def test_a_database_that_is_not_utf8_is_refused_and_left_empty(postgres, tmp_path, encoding, command):
    run_sql(postgres, f"CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0")
    url = f"postgresql://postgres@127.0.0.1:{postgres.port}/{encoding.lower()}"
    refused = Installation(tmp_path, DATABASE_URL=url).run(*command)
    assert (refused.returncode, f"encoding is {encoding}" in refused.stderr) == (1, True), refused.stderr
    with psycopg.connect(url) as session:
        assert session.execute("SELECT count(*) FROM pg_stat_user_tables").fetchone() == (0,)


@contextmanager
def pgbouncer(postgres, settings):
    """Yields the URL of an empty database behind it."""
    port, database = parts.free_port(), postgres.new_database().rpartition("/")[2]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        (config := Path(folder, "pgbouncer.ini")).write_text(
            f"[databases]\nmoorage = host=127.0.0.1 port={postgres.port} dbname={database} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\n{settings}"
        )
        config.chmod(0o644)
        process = subprocess.Popen([parts.program("pgbouncer"), "--quiet", config], **postgres.as_owner)
        try:
            parts.eventually(lambda: parts.listening(port))
            yield f"postgresql://postgres@127.0.0.1:{port}/moorage"
        finally:
            process.kill()
            process.wait()


def test_it_works_behind_pgbouncer_in_session_mode(postgres, tmp_path):
    with pgbouncer(postgres, "pool_mode = session") as url, Installation(tmp_path, DATABASE_URL=url) as site:
        site.serve()
        site.api.host("a")
        site.api.request("Zürich")
        site.wait_for("requests/Zürich/", host="a")
        assert session_of(site) == [str(postgres.port), "20s", "off"]
        assert "ERROR" not in site.log()


@pytest.mark.parametrize(
    "settings",
    ["pool_mode = transaction", "pool_mode = statement\nserver_round_robin = 1"],
    ids=lambda text: text.split()[2],
)
def test_a_pooler_that_shares_sessions_is_refused(postgres, tmp_path, settings):
    with pgbouncer(postgres, settings) as url:
        # A pool in use has several idle sessions to hand out.
        clients = [psycopg.connect(url, autocommit=True) for _ in range(3)]
        for client in clients:
            client.pgconn.send_query(b"SELECT pg_sleep(0.2)")
        for client in clients:
            client.pgconn.get_result()
        refused = Installation(tmp_path, DATABASE_URL=url).run("prepare")
    assert (refused.returncode, "pool_mode to session" in refused.stderr) == (1, True), refused.stderr


@pytest.fixture(scope="module")
def other():
    with parts.postgres() as server:
        yield server


def test_of_several_hosts_the_one_that_takes_writes_is_used_and_the_urls_options_win(postgres, other, tmp_path):
    run_sql(other, "ALTER DATABASE template1 SET default_transaction_read_only = on")
    hosts = ",".join(f"127.0.0.1:{port}" for port in (parts.free_port(), other.port, postgres.port))
    url = f"postgresql://postgres@{hosts}/template1?options=-c%20lock_timeout%3D7s"
    assert session_of(Installation(tmp_path, DATABASE_URL=url)) == [str(postgres.port), "7s", "off"]


@pytest.mark.parametrize(
    ("url", "host", "port", "password"),
    [
        ("postgresql://u:p%2Fw@a,b:5433/m", "a,b", ",5433", "p/w"),
        ("postgres://u@[::1]:1,[::2]:2/m?sslmode=require", "::1,::2", "1,2", ""),
        ("postgresql://u:p,w@a:1/m", "a", 1, "p,w"),
    ],
)
def test_each_host_keeps_its_own_port(url, host, port, password, monkeypatch):
    monkeypatch.setenv("MOORAGE_DATABASE_URL", url)
    found = options.database("DATABASE_URL")
    assert [found[key] for key in ("HOST", "PORT", "PASSWORD", "NAME")] == [host, port, password, "m"]


def test_a_bad_list_of_hosts_is_refused_without_showing_the_password(monkeypatch):
    monkeypatch.setenv("MOORAGE_DATABASE_URL", "postgresql://u:sec%ret@a,b/m")
    with pytest.raises(ImproperlyConfigured, match="libpq cannot read") as refusal:
        options.database("DATABASE_URL")
    assert "ret@" not in str(refusal.value)


def test_libpq_keeps_tls_with_the_home_folder_that_the_units_leave_it(other):
    """systemd is not run. ProtectHome=yes shows /home as a folder that cannot be entered, and tmpfs as an empty one."""
    folder = Path(other.folder)
    certificate = Certificate.make(folder / "tls")
    for path in (certificate.key.parent, certificate.key, certificate.file) if other.as_owner else ():
        shutil.chown(path, "nobody")
    for name, value in {"ssl_cert_file": certificate.file, "ssl_key_file": certificate.key, "ssl": "on"}.items():
        run_sql(other, f"ALTER SYSTEM SET {name} = '{value}'")
    run_sql(other, "SELECT pg_reload_conf()")
    for name, mode in {"yes": 0o000, "tmpfs": 0o755}.items():
        (folder / name).mkdir()
        (folder / name).chmod(mode)

    def is_encrypted(protect_home):
        url = f"postgresql://postgres@127.0.0.1:{other.port}/postgres"
        ask = [other.bin / "psql", "-XAtc", "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()", url]
        home = {"HOME": f"{folder}/{protect_home}/moorage"}
        return subprocess.check_output(ask, env=home, **other.as_owner).strip() == b"t"

    [shipped] = {each for unit in UNITS.iterdir() for each in re.findall(r"(?m)^ProtectHome=(.*)", unit.read_text())}
    parts.eventually(lambda: is_encrypted(shipped))
    assert not is_encrypted("yes")
