"""The seed disk from which cloud-init's NoCloud source reads a guest's hostname, keys, addresses and user data."""

import io
from pathlib import Path

import pycdlib
import yaml

from scheduler.agent.networks import guest_settings
from scheduler.agent.protocol import Assignment


def write_seed(assignment: Assignment, path: Path) -> None:
    # Name and keys go in the meta-data, so that the user data reaches the guest untouched.
    meta_data = {
        "instance-id": str(assignment.id),
        "local-hostname": assignment.hostname,
        "public-keys": assignment.ssh_keys,
    }
    files = {
        "meta-data": yaml.safe_dump(meta_data, width=2**20),
        "user-data": assignment.user_data or "#cloud-config\n{}\n",
    }
    if assignment.interfaces:
        files["network-config"] = guest_settings.network_config(assignment.interfaces)
    iso = pycdlib.PyCdlib()
    iso.new(interchange_level=3, joliet=3, rock_ridge="1.09", vol_ident="cidata")
    for name, text in files.items():
        content = text.encode()
        iso_name = f"/{name.replace('-', '').upper()}.;1"
        iso.add_fp(io.BytesIO(content), len(content), iso_name, rr_name=name, joliet_path=f"/{name}")
    path.touch(mode=0o600)
    iso.write(str(path))
    iso.close()
