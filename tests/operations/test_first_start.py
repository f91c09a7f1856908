"""Which installation a command works on, and how it says that it makes a new one."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from portal import cli
from tests.installation import Installation

NEW = "Making a new installation in "


def test_a_command_says_first_that_it_makes_a_new_installation_and_where(embedded, tmp_path):
    assert f"There is no installation in {tmp_path}/data/" in embedded.run("changepassword", "admin").stderr
    first = embedded.run("token", "admin")
    assert first.stderr.splitlines()[0] == f"{NEW}{tmp_path}/data/moorage.sqlite3."
    assert first.stdout.startswith("moorage_")
    assert embedded.run("backup", tmp_path / "backup").returncode == 0

    (hosts := tmp_path / "hosts.csv").write_text("name,vcpus\na,4\n")
    imported = embedded.run("import", "hosts", hosts)
    assert (imported.returncode, NEW in imported.stderr) == (0, False)

    embedded.env["MOORAGE_DATA_DIR"] = mistyped = f"{tmp_path}/dtaa"
    restored = embedded.run("restore", tmp_path / "backup")
    assert (restored.returncode, restored.stderr.count(NEW)) == (0, 1)
    assert restored.stderr.startswith(f"{NEW}{mistyped}/")


def test_on_postgresql_it_names_the_database_and_not_the_password(tmp_path, postgres):
    url = postgres.new_database().replace("postgres@", "postgres:a-password@")
    said = Installation(tmp_path, DATABASE_URL=url).run("prepare").stderr
    assert said.splitlines()[0] == f"{NEW}the database {url.rpartition('/')[2]} at 127.0.0.1:{postgres.port}."


AWKWARD = "postgresql://moorage:pa$$word@db/moorage?sslmode=verify-full&sslrootcert=${HOME}/ca.pem"


@pytest.mark.parametrize("line", [f"VALUE={AWKWARD}\n", f"VALUE='{AWKWARD}'\n", f"\ufeffVALUE={AWKWARD}\r\n"])
def test_an_env_file_gives_a_value_whole(line, tmp_path, monkeypatch):
    monkeypatch.setenv("VALUE", "from the shell")
    (tmp_path / "env").write_text(line)
    assert cli._load_env_file(["--env-file", str(tmp_path / "env"), "audit"]) == ["audit"]
    assert os.environ["VALUE"] == AWKWARD


def test_a_command_takes_its_settings_from_an_env_file_that_must_exist(embedded, tmp_path):
    file = tmp_path / "moorage.env"
    refused = embedded.run("--env-file", file, "audit")
    assert (refused.returncode, "Cannot read the settings" in refused.stderr) == (1, True)
    assert not (tmp_path / "data").exists()
    file.write_text("MOORAGE_LOG_LEVEL=a&b\n")
    assert "not 'a&b'" in embedded.run(f"--env-file={file}", "audit").stderr


def test_a_shell_reads_the_sample_env_file_whole_once_it_is_filled_in(tmp_path):
    sample = (Path(__file__).parents[2] / "deploy/moorage.env").read_text()
    (tmp_path / "env").write_text(re.sub(r"#(MOORAGE_DATABASE_URL=.?)postgresql[^'\n]*", rf"\1{AWKWARD}", sample))
    script = f'. {tmp_path}/env; printf %s "$MOORAGE_DATABASE_URL"'
    assert subprocess.run(["sh", "-ac", script], capture_output=True, text=True).stdout == AWKWARD
