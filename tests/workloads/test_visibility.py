from portal.accounts import identity
from scheduler.models import Request
from scheduler.queries.workloads import requests


def test_the_rows_that_are_pushed_to_a_page_are_those_that_its_list_shows(admin, tenant, account):
    admin.request("ours"), tenant.request("theirs"), tenant.request("gone")
    tenant.call("DELETE", "requests/gone/")
    ids = list(Request.objects.values_list("id", flat=True))
    others = [account(role, role) for role in ("operator", "service")]
    counts = set()
    for caller in (admin, tenant, account("outsider"), *others):
        actor = identity.of_token(caller.token)
        pushed = requests.live_by_id(actor, ids)
        assert set(pushed) == set(requests.live(requests.visible(actor)))
        counts.add(len(pushed))
    assert counts == {0, 1, 2}
