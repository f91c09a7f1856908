"""Print what Nova asks of Placement for each flavor on standard input, as JSON."""

import json
import sys

from nova import objects

objects.register_all()

from nova.scheduler import utils  # noqa: E402 (needs the registered objects)


def asked(extra_specs):
    flavor = objects.Flavor(
        name="f", vcpus=8, memory_mb=2048, root_gb=20, ephemeral_gb=0, swap=0, extra_specs=extra_specs
    )
    properties = objects.ImageMetaProps(hw_firmware_type="uefi", hw_machine_type="q35", hw_firmware_stateless=False)
    image = objects.ImageMeta(id="00000000-0000-0000-0000-000000000000", name="i", properties=properties)
    wish = utils.ResourceRequest.from_request_spec(objects.RequestSpec(flavor=flavor, image=image, is_bfv=False))
    return {
        suffix or "": [group.resources, sorted(group.required_traits), sorted(group.forbidden_traits)]
        for suffix, group in wish._rg_by_id.items()
    }


print(json.dumps([asked(each) for each in json.load(sys.stdin)]))
