def test_specs_may_repeat_an_images_trait_but_not_contradict_it(admin, place):
    admin.host("plain", 64), admin.host("secure", traits=["CUSTOM_TPM"])
    admin.post("images/", {"name": "windows", "properties": {"trait:CUSTOM_TPM": "required"}})
    assert place("r", image="windows", extra_specs={"trait:CUSTOM_TPM": "required"})["host"] == "secure"
    refusal = admin.request("s", image="windows", extra_specs={"trait:CUSTOM_TPM": "forbidden"}, expect=400)
    assert "image" in refusal["errors"]


def test_only_a_container_may_name_an_image_that_is_not_in_the_catalog(admin):
    admin.request("bare", image=None)
    assert admin.request("vm", image="nginx:1.27", expect=400)["code"] == "unknown_reference"
    assert admin.request("box", kind="container", image="nginx:1.27")["image"] == "nginx:1.27"
    assert admin.patch("requests/box/", {"kind": "vm"}, 400)["code"] == "unknown_reference"
    assert "image" in admin.patch("requests/box/", {"image": None}, 400)["errors"]
    assert admin.patch("requests/box/", {"name": "renamed"})["image"] == "nginx:1.27"


def test_an_image_is_kept_while_a_request_uses_it(admin):
    admin.post("images/", {"name": "debian"})
    admin.request("r", image="debian")
    assert admin.delete("images/debian/", 409)["code"] == "image_in_use"
    assert admin.patch("requests/r/", {"image": None})["image"] is None
    admin.delete("images/debian/")
