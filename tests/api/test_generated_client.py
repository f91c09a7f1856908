"""A client that openapi-python-client makes from the schema, against a real server."""

import subprocess
from pathlib import Path

import pytest

from tests import parts
from tests.placement import peer

HERE = Path(__file__).parent


@pytest.fixture
def generator():
    try:
        return peer.build(HERE / "generator-requirements.txt")
    except subprocess.CalledProcessError:
        parts.missing("openapi-python-client, which comes from PyPI,")


def test_a_generated_client_lists_creates_edits_imports_and_reads_errors(generator, embedded, tmp_path):
    embedded.serve()
    (tmp_path / "schema.json").write_bytes(embedded.api.call("GET", "schema/").content)
    (tmp_path / "config.yaml").write_text("post_hooks: []")
    options = ["--path=schema.json", "--config=config.yaml", "--meta=none", "--output-path=moorage_client"]
    run = {"cwd": tmp_path, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "env": embedded.env}
    made = subprocess.run([generator / "bin/openapi-python-client", "generate", *options], **run)
    assert made.returncode == 0, made.stdout
    # It warns of each type of file but application/octet-stream.
    assert made.stdout.count("WARNING") == made.stdout.count("Unsupported content type"), made.stdout
    assert "Unable to" not in made.stdout, made.stdout

    script = (HERE / "use_generated_client.py").read_text()
    used = subprocess.run([generator / "bin/python", "-c", script, embedded.url, embedded.token], **run)
    assert used.returncode == 0, used.stdout
