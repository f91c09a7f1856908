"""Drive Nova's own SchedulerReportClient as a compute node and a scheduler would, and print what it saw as JSON.

Usage: nova_client.py NOVA_CONF
"""

import json
import sys
from uuid import uuid4

from nova import config, context, exception, objects

objects.register_all()

from nova.scheduler import utils  # noqa: E402 (needs the registered objects)
from nova.scheduler.client import report  # noqa: E402

HOST, GPU, AGGREGATE, INSTANCE, MIGRATION = (str(uuid4()) for _ in range(5))
PROJECT, USER = "nova-project", "nova-user"


def stock(total, ratio=1.0):
    return {"total": total, "reserved": 0, "min_unit": 1, "max_unit": total, "step_size": 1, "allocation_ratio": ratio}


def raised(action, *arguments):
    try:
        action(*arguments)
    except exception.NovaException as error:
        return type(error).__name__
    return None


def held(client, admin, consumer):
    names = {HOST: "host", GPU: "gpu"}
    allocations = client.get_allocs_for_consumer(admin, consumer)["allocations"]
    return {names[uuid]: allocation["resources"] for uuid, allocation in allocations.items()}


def main(settings):
    config.parse_args(["nova"], default_config_files=[settings], configure_db=False, init_rpc=False)
    admin, client, seen = context.get_admin_context(), report.SchedulerReportClient(), {"host": HOST}
    base = {"VCPU": stock(8, 2.0), "MEMORY_MB": stock(16384), "CUSTOM_LICENCE": stock(2)}

    tree = client.get_provider_tree_and_ensure_root(admin, HOST, name="compute-1")
    tree.update_inventory(HOST, {**base, "VGPU": stock(2)})
    tree.update_traits(HOST, ["OWNER_NOVA", "HW_CPU_X86_AVX2", "CUSTOM_RACK_1"])
    client.update_from_provider_tree(admin, tree)
    client.aggregate_add_host(admin, AGGREGATE, host_name="compute-1")

    specs = {"resources:VGPU": "1", "trait:CUSTOM_RACK_1": "required"}
    flavor = objects.Flavor(vcpus=4, memory_mb=2048, root_gb=0, ephemeral_gb=0, swap=0, extra_specs=specs)
    wish = utils.ResourceRequest.from_request_spec(objects.RequestSpec(flavor=flavor, is_bfv=False))
    candidates, summaries, version = client.get_allocation_candidates(admin, wish)
    seen["candidates"], seen["vcpu"] = len(candidates), summaries[HOST]["resources"]["VCPU"]
    seen["claimed"] = client.claim_resources(admin, INSTANCE, candidates[0], PROJECT, USER, version)
    seen["held"] = held(client, admin, INSTANCE)
    seen["quota"] = client.get_usages_counts_for_quota(admin, PROJECT, USER)
    too_much = {"allocations": {HOST: {"resources": {"VGPU": 2}}}}
    seen["claimed too much"] = client.claim_resources(admin, str(uuid4()), too_much, PROJECT, USER, version)

    client.clear_provider_cache()
    tree = client.get_provider_tree_and_ensure_root(admin, HOST, name="compute-1")
    seen["dropped inventory in use"] = raised(client.set_inventory_for_provider, admin, HOST, base)

    # What a driver does on upgrade: the VGPU inventory moves to a child, and its allocations with it.
    tree.update_inventory(HOST, base)
    tree.new_child("compute-1-gpu", HOST, uuid=GPU)
    tree.update_inventory(GPU, {"VGPU": stock(2)})
    allocations = client.get_allocations_for_provider_tree(admin, "compute-1")
    of_instance = allocations[INSTANCE]["allocations"]
    of_instance[GPU] = {"resources": {"VGPU": of_instance[HOST]["resources"].pop("VGPU")}}
    client.update_from_provider_tree(admin, tree, allocations=allocations)
    seen["reshaped"] = held(client, admin, INSTANCE)

    seen["moved"] = client.move_allocations(admin, INSTANCE, MIGRATION)
    seen["after the move"] = [held(client, admin, INSTANCE), held(client, admin, MIGRATION)]
    seen["deleted"] = client.delete_allocation_for_instance(admin, MIGRATION)
    seen["after the delete"] = held(client, admin, MIGRATION)
    seen["reinstalled"] = raised(
        lambda: client.get_provider_tree_and_ensure_root(admin, str(uuid4()), name="compute-1")
    )
    print(json.dumps(seen))


if __name__ == "__main__":
    main(sys.argv[1])
