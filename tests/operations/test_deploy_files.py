"""The nginx example runs for real. The systemd units are checked, not started."""

import json
import re
import ssl
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml
from websockets.sync.client import connect

from tests.installation import Installation
from tests.parts import eventually, free_port, listening, program, stop

DEPLOY = Path(__file__).parents[2] / "deploy"
SAMPLE_NAME = "moorage.example.org"


@contextmanager
def nginx(folder, port, upstream_port):
    """Yields a TLS context that trusts it."""
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    files = ["-keyout", folder / "privkey.pem", "-out", folder / "fullchain.pem"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    subprocess.run([program("openssl"), "req", "-x509", *key, *subject, *files], check=True, capture_output=True)
    site = (DEPLOY / "nginx.conf").read_text()
    for sample, ours in {
        "127.0.0.1:8000": f"127.0.0.1:{upstream_port}",
        "listen 80;": f"listen 127.0.0.1:{free_port()};",
        "listen 443": f"listen 127.0.0.1:{port}",
        SAMPLE_NAME: "localhost",
        "/etc/ssl/moorage": str(folder),
        "/var/log/nginx": str(folder),
    }.items():
        site = site.replace(sample, ours)
    paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = folder / "nginx.conf"
    config.write_text(f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ {paths}\n{site} }}")
    process = subprocess.Popen([program("nginx"), "-e", "stderr", "-c", config])
    try:
        eventually(lambda: listening(port))
        yield ssl.create_default_context(cafile=folder / "fullchain.pem")
    finally:
        stop(process)


def test_login_rest_and_websockets_work_behind_the_nginx_example(tmp_path):
    port = free_port()
    public = f"https://localhost:{port}"
    with (
        Installation(tmp_path, PUBLIC_URL=public, LOG_LEVEL="info") as server,
        nginx(tmp_path, port, server.port) as tls,
        httpx.Client(base_url=public, verify=tls, trust_env=False, timeout=60) as browser,
    ):
        server.serve("web")
        assert server.api.call("GET", "hosts/").headers["Location"] == f"{public}/api/v1/hosts/"
        browser.get("/login/")
        password = (tmp_path / "data/admin_password").read_text().strip()
        form = {"username": "admin", "password": password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        login = browser.post("/login/", data=form, headers={"Origin": public})
        assert login.status_code == 302
        assert all("Secure" in cookie for cookie in login.headers.get_list("Set-Cookie"))
        assert "max-age" in login.headers["Strict-Transport-Security"]

        cookie = {"Cookie": f"sessionid={browser.cookies['sessionid']}"}
        url = f"wss://localhost:{port}/ws/events/?prefix=host/"
        with connect(url, ssl=tls, origin=public, additional_headers=cookie, proxy=None) as socket:
            host = {"name": "a", "inventory": {"VCPU": 1}}
            made = browser.post("/api/v1/hosts/", json=host, headers={"Authorization": f"Bearer {server.token}"})
            assert json.loads(socket.recv(30))["key"] == f"host/{made.json()['id']}"
        for log in (server.log_file, tmp_path / "moorage.log"):
            eventually(lambda log=log: made.headers["X-Request-ID"] in log.read_text())
        assert password not in server.log()


def test_the_deployment_check_is_clean_with_an_https_address(tmp_path):
    checked = Installation(tmp_path, PUBLIC_URL=f"https://{SAMPLE_NAME}").run("check", "--deploy")
    assert "no issues (0 silenced)" in checked.stdout, checked.stderr[:3000]


def test_systemd_accepts_the_units(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():
        text = re.sub(r"(?m)^(Exec\w+=)/\S*/moorage\S*", rf"\1{sys.executable}", unit.read_text())
        (tmp_path / unit.name).write_text(text)
    checked = subprocess.run(
        [program("systemd-analyze"), "verify", *tmp_path.iterdir()], capture_output=True, text=True
    )
    assert (checked.returncode, [line for line in checked.stderr.splitlines() if "moorage" in line]) == (0, [])


@pytest.mark.parametrize("unit", ["moorage", "moorage-web", "moorage-worker@", "moorage-backup"])
def test_units_that_use_the_database_start_after_it(unit):
    after = re.search(r"(?m)^After=(.*)", (DEPLOY / f"systemd/{unit}.service").read_text())[1].split()
    assert {"network-online.target", "postgresql.service"} <= set(after)


def shipped_commands():
    units = "".join(unit.read_text() for unit in (DEPLOY / "systemd").iterdir())
    yield from (line.split() for line in re.findall(r"bin/moorage ((?!agent).*)", units))
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()
    yield from (service["command"] for service in services if "build" in service)
    yield json.loads(re.search(r"(?m)^CMD (.*)", (DEPLOY.parent / "Dockerfile").read_text())[1])


@pytest.mark.parametrize("words", [*shipped_commands()], ids=lambda words: words[0])
def test_the_commands_in_the_deploy_files_parse(words):
    from django.core.management import load_command_class

    parser = load_command_class("portal", words[0]).create_parser("moorage", words[0])
    assert parser.parse_known_args(words[1:3] if words[0] == "backup" else words[1:])[1] == []
