"""A client of the OpenStack APIs that checks each status, through Django's test client."""

from tests.clients import Api


class OpenStack:
    def __init__(self, token, version="2.87", root="/compute/v2.1/"):
        self.token, self.version, self.root, self.api = token, version, root, Api.in_process("")

    def at(self, version):
        return OpenStack(self.token, version, self.root)

    def send(self, method, path, body=None, headers=None):
        headers = {"X-Auth-Token": self.token, "OpenStack-API-Version": f"compute {self.version}"} | (headers or {})
        return self.api.call(method, path if path.startswith(("/", "http")) else self.root + path, body, headers)

    def call(self, method, path, body=None, expect=200):
        """The reply's JSON, or for a refusal its message."""
        response = self.send(method, path, body)
        assert response.status_code == expect, (method, path, response.status_code, response.content[:2000])
        if expect >= 400:
            [fault] = response.json().values()
            return fault["message"]
        return response.json() if response.content else None

    def get(self, path, expect=200):
        return self.call("GET", path, None, expect)

    def post(self, path, body, expect=200):
        return self.call("POST", path, body, expect)

    def put(self, path, body, expect=200):
        return self.call("PUT", path, body, expect)

    def delete(self, path, expect=204):
        return self.call("DELETE", path, None, expect)

    def boot(self, name, expect=202, hints=None, **fields):
        """Gives the server's id."""
        [image] = self.get("/image/v2/images?name=debian")["images"]
        server = {"name": name, "flavorRef": "1", "imageRef": image["id"], "networks": "auto"} | fields
        made = self.post("servers", {"server": server} | ({"os:scheduler_hints": hints} if hints else {}), expect)
        return made["server"]["id"] if expect == 202 else made

    def server(self, id):
        return self.get(f"servers/{id}")["server"]

    def act(self, id, action, given=None, expect=202):
        return self.post(f"servers/{id}/action", {action: given}, expect)

    def names(self, query=""):
        return [each["name"] for each in self.get(f"servers?{query}")["servers"]]
