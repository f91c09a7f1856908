import pytest

from scheduler.files import FORMATS
from scheduler.models import Request

pytestmark = pytest.mark.both_databases
ODD = ["Zürich", "a, b", '"quoted"', "=1+1", "100%", "<b>"]


def test_tags_are_kept_in_order_and_edited_after_placement(admin, place):
    admin.host("h")
    assert place("r", tags=["web", " prod ", "web"])["tags"] == ["web", "prod"]
    assert admin.patch("requests/r/", {"tags": ["db"]})["tags"] == admin.get("requests/r/")["tags"] == ["db"]
    edit = admin.all("audit/?noun=request&verb=updated")[0]
    assert (edit["before"]["tags"], edit["after"]["tags"]) == (["web", "prod"], ["db"])
    assert admin.request("plain")["tags"] == []


@pytest.mark.parametrize("tags", ["web", [""], [1], ["a\nb"], ["x" * 256], list(map(str, range(51))), None])
def test_bad_tags_are_refused_by_name(admin, tags):
    assert next(iter(admin.request("r", tags=tags, expect=400)["errors"])).startswith("tags")


def test_tags_do_not_part_the_queue_or_send_a_request_round_again(admin, place):
    place("a", tags=["one"])
    place("b", tags=["two"])
    assert admin.patch("requests/a/", {"tags": []})["status"] == "WAITING"
    assert Request.objects.values("shape").distinct().count() == 1


def test_the_filter_wants_every_tag_exactly(admin):
    for name, tags in {"both": ["web", "prod"], "web": ["web"], "near": ["Web", "website"], "odd": ODD}.items():
        admin.request(name, tags=tags)

    def named(query):
        return [request["name"] for request in admin.all(f"requests/?{query}")]

    assert named("tags=web") == ["both", "web"]
    assert named("tags=web&tags=prod") == ["both"]
    assert named("tags=Z%C3%BCrich&tags=a,%20b&tags=100%25") == ["odd"]
    assert (named("tags=%25"), len(named("tags="))) == ([], 4)
    admin.get("requests/?tags=%00", 400)


@pytest.mark.parametrize("format", FORMATS)
def test_tags_come_back_from_an_export(admin, format):
    admin.request("r", tags=ODD)
    admin.request("plain")
    file = admin.call("GET", f"export/requests/?format={format}").content
    admin.patch("requests/r/", {"tags": ["other"]})
    admin.patch("requests/plain/", {"tags": ["other"]})
    assert admin.post("import/requests/", file, 200)["updated"] == 2
    assert [request["tags"] for request in admin.all("requests/")] == [ODD, []]
    assert admin.post("import/requests/", file, 200)["unchanged"] == 2


def test_the_forms_set_tags_and_the_list_filters_by_them(tenant, as_tenant):
    tenant.request("other")
    page = as_tenant.get("/requests/new/").submit(name="r", resources={"VCPU": "1"}, tags='web, "a, b"')
    assert (tenant.get("requests/r/")["tags"], "Tags web a, b" in page.text) == (["web", "a, b"], True)
    as_tenant.get(f"{page.url}edit/").submit(tags="web, prod")
    assert (tenant.get("requests/r/")["tags"], tenant.get("requests/r/")["wait"]) == (["web", "prod"], True)
    assert as_tenant.get("/requests/?tags=prod").names == ["r"]
