"""What the bodies that create, change and rebuild a server share."""

from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address
from typing import Annotated, Any, Literal

import orjson
from pydantic import Base64Str, Field

from portal.accounts import ssh_keys
from portal.openstack.calls import Call, Json
from portal.openstack.compute import key_pairs
from portal.openstack.compute.versions import Between, Body, Unserved
from scheduler.errors import Forbidden, Invalid
from scheduler.inputs import MAX_KEYS, Line, Name
from scheduler.models import Request

Metadata = Annotated[dict[Name, Line], Field(max_length=2 * MAX_KEYS)]
Tag = Annotated[str, Field(min_length=1, max_length=60, pattern="^[^,/]*$")]
NO_FILES = Unserved("Write files with user data")
NO_CERTIFICATES = Unserved("An image is checked by its sha256")
_PASSWORD_HEAD = "#cloud-config\n# Made from adminPass.\n"
_LABELS = {"accessIPv4": "accessIPv4", "accessIPv6": "accessIPv6", "disk_config": "OS-DCF:diskConfig"}


class Described(Body):
    name: Name = ""
    description: Annotated[Line | None, Between(19)] = None
    accessIPv4: IPv4Address | Literal[""] = ""
    accessIPv6: IPv6Address | Literal[""] = ""
    disk_config: Annotated[Literal["AUTO", "MANUAL"], Field(alias="OS-DCF:diskConfig")] = "MANUAL"

    def fields(self) -> Json:
        """As our own actions name them."""
        return self.model_dump(include={"name", "description", "metadata", "tags"}, exclude_unset=True)

    def labels(self) -> dict[str, str | None]:
        return {label: str(getattr(self, name)) or None for name, label in _LABELS.items() if self.gives(name)}


class Booted(Described):
    key_name: Name | None = None
    user_data: Base64Str | None = None
    adminPass: Line = ""

    def cloud_init(self, call: Call) -> Json:
        """Those of `ssh_keys` and `user_data` that the body sets."""
        given: Json = {"user_data": self.user_data or ""} if self.gives("user_data") else {}
        if self.gives("key_name"):
            keys = ssh_keys.own(call.actor)
            given["ssh_keys"] = [key_pairs.named(keys, self.key_name).public_key] if self.key_name else []
        if self.adminPass:
            if self.user_data:
                raise Invalid("adminPass becomes the server's user data. With your own, set the password there.")
            root = {"name": "root", "password": self.adminPass, "type": "text"}
            passwords = orjson.dumps({"expire": False, "users": [root]}).decode()
            given["user_data"] = f"{_PASSWORD_HEAD}chpasswd: {passwords}\n"
        return given


def only_sets_password(request: Request) -> bool:
    return request.boot.get("user_data", "").startswith(_PASSWORD_HEAD)


def require_few_enough(metadata: Mapping[str, Any]) -> None:
    if len(metadata) > MAX_KEYS:
        raise Forbidden(f"A server can have {MAX_KEYS} items of metadata.")
