"""A real etcd on loopback. Tests talk to it with etcdctl, so that they share no code with the bridge's client."""

import json
import subprocess
from base64 import b64decode

from tests.parts import eventually, free_port, needs_servers, program, stop


class EtcdServer:
    def __init__(self, folder, scheme="http", serving=(), calling=()):
        needs_servers()
        self.folder, self.url, self.peer = (
            folder,
            f"{scheme}://127.0.0.1:{free_port()}",
            f"http://127.0.0.1:{free_port()}",
        )
        self.serving, self.calling = list(serving), list(calling)

    def start(self):
        options = {
            "data-dir": self.folder / "etcd",
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": self.peer,
            "initial-advertise-peer-urls": self.peer,
            "initial-cluster": f"default={self.peer}",
            "heartbeat-interval": 20,
            "election-timeout": 100,
            "bcrypt-cost": 4,
        }
        command = [program("etcd"), *(f"--{name}={value}" for name, value in options.items()), *self.serving]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        eventually(lambda: self._run("get", "x").returncode == 0)

    def stop(self):
        self.process.kill()
        stop(self.process)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _run(self, *arguments, value=b""):
        command = [program("etcdctl"), "--endpoints", self.url, "-w", "json", *self.calling, *arguments]
        return subprocess.run(command, input=value, capture_output=True, env={"ETCDCTL_API": "3"})

    def ctl(self, *arguments, value=b""):
        done = self._run(*arguments, value=value)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if done.stdout.startswith(b"{") else None

    def put(self, key, value, *options):
        self.ctl("put", key, *options, value=value if isinstance(value, bytes) else json.dumps(value).encode())

    def raw(self, key):
        return b64decode(self.ctl("get", key)["kvs"][0]["value"])

    def vm(self, name):
        return json.loads(self.raw(f"/v1/vm/{name}"))

    def host(self, name, cpu=4, **fields):
        self.put(f"/v1/host/{name}", {"specs": {"cpu": cpu, "ram": "16 GB", "os-ssd": "1 TB"}, **fields})

    def ask(self, name, cpu=1, status="REQUESTED_NEW", **fields):
        self.put(f"/v1/vm/{name}", {"status": status, "specs": {"cpu": cpu}, **fields})

    def change(self, name, **fields):
        self.put(f"/v1/vm/{name}", self.vm(name) | fields)

    def compact(self):
        self.ctl("compact", str(self.ctl("get", "x")["header"]["revision"]))
