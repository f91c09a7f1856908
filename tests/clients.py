"""A REST client that checks each status, the same for Django's test client and for a real server."""

import json

from django.test import Client

PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAlUC3UZzMnSiox+5o7lixix4/w+OSYecKA6uj8eODaR laptop"


class Api:
    def __init__(self, send):
        self.send = send

    @classmethod
    def in_process(cls, token):
        client = Client(headers={"Authorization": f"Bearer {token}"})

        def send(method, url, content=b"", headers=None):
            kind = (headers or {}).get("Content-Type", "application/json")
            return client.generic(method, url, content, kind, headers=headers)

        api = cls(send)
        api.token = token
        return api

    def call(self, method, path, body=None, headers=None):
        """The whole response, unchecked."""
        url = path if path.startswith(("/", "http")) else f"/api/v1/{path}"
        content = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        return self.send(method, url, content=content, headers={"Content-Type": "application/json", **(headers or {})})

    def checked(self, method, path, body, expect, headers):
        response = self.call(method, path, body, headers)
        assert response.status_code == expect, (method, path, response.status_code, response.content[:2000])
        return response.json() if response.content else None

    def get(self, path, expect=200):
        return self.checked("GET", path, None, expect, None)

    def post(self, path, body=None, expect=201, headers=None):
        return self.checked("POST", path, body, expect, headers)

    def patch(self, path, body, expect=200, headers=None):
        return self.checked("PATCH", path, body, expect, headers)

    def delete(self, path, expect=204, headers=None):
        return self.checked("DELETE", path, None, expect, headers)

    def all(self, path):
        found, path = [], f"{path}{'&' if '?' in path else '?'}limit=1000"
        while path:
            page = self.get(path)
            found, path = found + page["results"], page["next"]
        return found

    def host(self, name, cpus=4, memory_mb=16384, **fields):
        inventory = {"VCPU": cpus, "MEMORY_MB": memory_mb} | fields.pop("inventory", {})
        return self.post("hosts/", {"name": name, "inventory": inventory, **fields})

    def aggregate(self, name, hosts, metadata):
        return self.post("aggregates/", {"name": name, "hosts": hosts, "metadata": metadata})

    def request(self, name, cpus=1, expect=201, **fields):
        size = {} if "flavor" in fields else {"resources": {"VCPU": cpus}}
        return self.post("requests/", {"name": name, **size, **fields}, expect)

    def report(self, request, status, attempt=1, expect=200):
        return self.post(f"requests/{request}/report/", {"status": status, "attempt": attempt}, expect)
