import pytest

from tests.moves.calls import cpus, read, start


@pytest.fixture
def vm(admin, tenant, flavors, fleet):
    fleet.add("secret-a"), fleet.add("secret-b")
    return f"/requests/{fleet.run('vm', by=tenant, flavor='one')['id']}/"


def test_a_tenant_resizes_and_confirms_and_sees_no_host(admin, as_tenant, fleet, vm):
    pages = [as_tenant.get(vm), form := as_tenant.get(f"{vm}resize/")]
    assert "Evacuate" not in pages[0].text and "host" not in form.values
    as_tenant.get(f"{vm}evacuate/", 403)
    assert "that size already" in form.submit().text
    pages.append(as_tenant.post(form.url, {"flavor": "two"}, **{"HX-Request": "true", "HX-Target": "preview"}))
    assert "Fits now" in pages[-1].text
    assert "Confirm" not in form.submit(flavor="two").text
    fleet.settle()
    [move] = admin.all("moves/")
    pages += [as_tenant.get(url) for url in (vm, "/moves/", f"/moves/{move['id']}/")]
    assert "Confirm Revert" in pages[-3].text and pages[-2].rows[0][:3] == ["vm", "Resize", "Awaiting confirm"]
    pages.append(as_tenant.get(f"/moves/{move['id']}/confirm/").submit())
    assert (read(admin, move), cpus(admin)) == ("CONFIRMED", {"secret-a": 2})
    assert not any("secret" in page.html for page in pages)


def test_a_refusal_shows_in_the_form(as_admin, vm):
    form = as_admin.get(f"{vm}migrate/")
    assert form.submit(host="nowhere").error("host") == "There is no host 'nowhere'."
    assert "its present host" in form.submit(host="secret-a").text
    assert form.submit(host="secret-b").saved
    assert "not finished" in as_admin.get(f"{vm}migrate/", 409).text


def test_an_evacuation_needs_the_word_that_the_host_is_off(admin, as_admin, fleet, clock, vm):
    as_admin.get(f"{vm}evacuate/", 409)
    clock.run(80, heard=fleet.agents[1:])
    form = as_admin.get(f"{vm}evacuate/")
    assert "Make sure that the host is off" in form.submit().error("evacuate")
    review = as_admin.get(f"/hosts/{admin.get('hosts/secret-a/')['id']}/evacuate/").submit(is_off="on")
    assert ("1 guest would move vm to secret-b" in review.text, admin.all("moves/")) == (True, [])
    assert review.submit().rows[0][:3] == ["vm", "Evacuate", "Moving"]


def test_moves_are_confirmed_in_bulk_and_a_forgotten_one_shows_on_the_overview(admin, as_admin, fleet, clock, vm):
    fleet.run("second")
    moves = [start(admin, name) for name in ("vm", "second")]
    fleet.settle()
    clock.jump(3600)
    assert "2 moves open over 10 minutes" in as_admin.get("/").text
    assert f"/moves/{moves[0]['id']}/" in as_admin.get("/claims/").html
    as_admin.post("/moves/", {"bulk": "Confirm", "everything": "yes"}).submit()
    assert [read(admin, move) for move in moves] == ["CONFIRMED"] * 2
