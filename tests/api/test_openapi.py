import pytest
from django.test import Client
from drf_spectacular.validation import validate_schema


@pytest.fixture(scope="module")
def schema():
    return Client().get("/api/v1/schema/").json()


def test_the_schema_is_valid_openapi(schema):
    validate_schema(schema)


def test_no_two_schemas_share_a_title(schema):
    titles = [each["title"] for each in schema["components"]["schemas"].values()]
    assert len(titles) == len(set(titles))


def test_every_route_says_what_it_takes_and_gives(schema):
    operations = [(method, path, each) for path, item in schema["paths"].items() for method, each in item.items()]
    assert len(operations) > 50
    vague = [f"{method} {path}" for method, path, each in operations if "2XX" in each["responses"]]
    assert vague == [], "put @shape(...) from portal/api/kit/shapes.py on these handlers"


def test_types_filters_and_field_notes_come_from_the_code(schema):
    hosts, components = schema["paths"]["/api/v1/hosts/"], schema["components"]["schemas"]
    assert hosts["post"]["requestBody"]["content"]["application/json"]["schema"]["$ref"].endswith("/NewHost")
    assert components["NewHost"]["required"] == ["name"]
    assert "whole tree" in components["HostView"]["properties"]["capacity"]["description"]
    assert "unless an admin" in components["NewToken"]["properties"]["user"]["description"]
    state = next(each for each in hosts["get"]["parameters"] if each["name"] == "state")
    assert {"unmanaged", "up", "down"} <= set(state["schema"]["enum"])


def test_an_edit_has_no_defaults_for_a_generated_client_to_send(schema):
    assert [
        each for each in schema["components"]["schemas"]["HostChange"]["properties"].values() if "default" in each
    ] == []


def test_the_examples_work_in_order(schema, admin):
    for noun in ("host", "aggregate", "flavor", "project", "request"):
        admin.post(f"{noun}s/", schema["components"]["schemas"][f"New{noun.title()}"]["examples"][0])


def test_a_delete_that_can_warn_says_so(schema):
    replies = {
        noun: schema["paths"][f"/api/v1/{noun}/{{reference}}/"]["delete"]["responses"] for noun in ("flavors", "groups")
    }
    assert {"200", "204"} <= replies["flavors"].keys() and "200" not in replies["groups"]


def test_no_operation_is_named_by_a_number(client, db):
    """The generator numbers operations whose ids collide, so that a new route could rename an old one."""
    paths = client.get("/api/v1/schema/").json()["paths"]
    ids = [operation["operationId"] for methods in paths.values() for operation in methods.values()]
    assert [id for id in ids if id[-1].isdigit()] == []
