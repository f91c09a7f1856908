"""`moorage etcd-bridge` as a process, while it or etcd goes away and comes back."""

import ssl
import subprocess

import pytest

from portal.etcd.client import Etcd, EtcdError
from tests.etcd.server import EtcdServer
from tests.parts import eventually, program, stop


def test_it_resumes_after_a_kill_a_compaction_and_an_outage_of_etcd(embedded, tmp_path):
    with EtcdServer(tmp_path) as etcd:

        def placed(name):
            return eventually(lambda: etcd.vm(name).get("host"), 120)

        etcd.host("a", 2)
        etcd.ask("first", 2)
        bridge = embedded.start("etcd-bridge", "--etcd", etcd.url)
        assert placed("first") == "a"

        bridge.kill()
        bridge.wait()
        etcd.ctl("del", "/v1/vm/first")
        etcd.ask("second", 2)
        etcd.compact()
        bridge = embedded.start("etcd-bridge", "--etcd", etcd.url)
        assert placed("second") == "a"

        etcd.stop()
        eventually(lambda: "Will read /v1/vm/ again" in embedded.log())
        etcd.start()
        etcd.host("b", 1)
        etcd.ask("third")
        assert placed("third") == "b"
        etcd.ask("fourth", 2)
        etcd.change("second", status="DELETED")
        assert placed("fourth") == "a"

        stop(bridge)
    assert (bridge.returncode, "Traceback" in embedded.log()) == (0, False)
    assert "2 providers, 2 claims" in embedded.run("audit").stdout


def test_the_client_logs_in_over_tls_and_moves_on_from_a_dead_member(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /O=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(
        [program("openssl"), *request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True
    )
    tls = ssl.create_default_context(cafile=cert)
    tls.load_cert_chain(cert, key)
    serving = [f"--cert-file={cert}", f"--key-file={key}", f"--trusted-ca-file={cert}", "--client-cert-auth"]
    with EtcdServer(tmp_path / "gone") as gone:
        pass
    with EtcdServer(tmp_path, "https", serving, [f"--cacert={cert}", f"--cert={cert}", f"--key={key}"]) as etcd:
        etcd.ask("vm")
        for command in ("user add root:secret", "user grant-role root root", "auth enable"):
            etcd.ctl(*command.split())
        with pytest.raises(EtcdError, match="invalid user ID or password"):
            Etcd([etcd.url], tls, ("root", "wrong")).list(b"/v1/vm/")
        client = Etcd([gone.url, etcd.url], tls, ("root", "secret"))
        with pytest.raises(EtcdError, match=gone.url):
            client.list(b"/v1/vm/")
        [entry], revision = client.list(b"/v1/vm/")
        assert client.swap(entry, b"new")
        assert next(client.watch(b"/v1/vm/", revision)).value == b"new"
