"""Run by test_generated_client.py, in the generator's environment: URL TOKEN."""

import importlib
import io
import sys
from pathlib import Path

from moorage_client import AuthenticatedClient, models
from moorage_client.api.export import export_get
from moorage_client.api.flavors import flavors_create
from moorage_client.api.hosts import hosts_create, hosts_destroy, hosts_list, hosts_partial_update, hosts_retrieve
from moorage_client.api.import_ import import_post
from moorage_client.api.requests import requests_create, requests_list
from moorage_client.types import File

client = AuthenticatedClient(sys.argv[1], sys.argv[2], raise_on_unexpected_status=True, httpx_args={"trust_env": False})

new_host = models.NewHost.from_dict({"name": "a", "inventory": {"VCPU": {"total": 8, "allocation_ratio": 2}}})
assert hosts_create.sync(client=client, body=new_host).capacity["VCPU"] == 16
flavors_create.sync(client=client, body=models.NewFlavor.from_dict({"name": "small", "resources": {"VCPU": 1}}))
request = requests_create.sync(client=client, body=models.NewRequest(name="web", flavor="small"))
assert [each.id for each in requests_list.sync(client=client).results] == [request.id]

file = File(io.BytesIO(b"name,vcpus\nb,4\n"))
assert isinstance(import_post.sync(models.ImportPostKind("hosts"), client=client, body=file), models.ImportResult)
assert b"\nb," in export_get.sync(models.ExportGetKind("hosts"), client=client).payload.read()
page = hosts_list.sync(client=client, limit=1)
assert ([each.name for each in page.results], "cursor=" in page.next_) == (["a"], True)

# An edit sends only the fields that were given.
hosts_partial_update.sync("b", client=client, body=models.HostChange(enabled=False))
edited = hosts_partial_update.sync("b", client=client, body=models.HostChange(name="c"))
assert (edited.enabled, edited.capacity["VCPU"]) == (False, 4)
assert hosts_destroy.sync_detailed("c", client=client).status_code == 204

assert hosts_retrieve.sync("c", client=client).code == "not_found"
assert hosts_create.sync(client=client, body=new_host).status == 409
assert "name" in hosts_create.sync(client=client, body=models.NewHost(name="")).errors

lists = sorted(Path("moorage_client/api").glob("*/*_list.py"))
assert len(lists) > 15
for path in lists:
    listed = importlib.import_module(".".join(path.with_suffix("").parts)).sync(client=client)
    assert isinstance(listed.results, list), path
