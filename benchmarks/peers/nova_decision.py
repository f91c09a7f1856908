"""Times Nova's filters and weighers on hosts that are already in memory. Runs in the peers' environment.

Reads {"hosts": [...], "sizes": [...]} as JSON, and prints the seconds of each decision.
"""

import json
import sys
import time
import uuid
from datetime import UTC, datetime

import nova.conf
from nova import objects

objects.register_all()
CONF = nova.conf.CONF
CONF([], project="nova", default_config_files=[])
CONF.set_override("service_down_time", 3600)

from nova.scheduler import filters, host_manager, weights  # noqa: E402


def host_state(host, aggregates):
    state = host_manager.HostState(host["name"], host["name"], None)
    total, used = host["inventory"], host["used"]
    state.uuid, state.vcpus_total, state.vcpus_used = host["id"], total["VCPU"], used["VCPU"]
    state.total_usable_ram_mb, state.free_ram_mb = total["MEMORY_MB"], total["MEMORY_MB"] - used["MEMORY_MB"]
    state.total_usable_disk_gb, state.free_disk_mb = total["DISK_GB"], 1024 * (total["DISK_GB"] - used["DISK_GB"])
    state.cpu_allocation_ratio = state.ram_allocation_ratio = state.disk_allocation_ratio = 1.0
    state.supported_instances, state.hypervisor_version, state.failed_builds = [("x86_64", "kvm", "hvm")], 1, 0
    state.service = {"disabled": False, "forced_down": False, "last_seen_up": datetime.now(UTC), "host": host["name"]}
    for name, metadata in host["aggregates"].items():
        state.aggregates.append(aggregates.setdefault(name, objects.Aggregate(name=name, metadata=metadata)))
    return state


def request_spec(size):
    extra_specs = {"aggregate_instance_extra_specs:disk": "ssd"}
    flavor = objects.Flavor(
        vcpus=size["VCPU"],
        memory_mb=size["MEMORY_MB"],
        root_gb=size["DISK_GB"],
        ephemeral_gb=0,
        extra_specs=extra_specs,
    )
    unset = ("instance_group", "pci_requests", "numa_topology", "requested_destination", "availability_zone")
    return objects.RequestSpec(
        instance_uuid=str(uuid.uuid4()),
        flavor=flavor,
        image=objects.ImageMeta(properties=objects.ImageMetaProps()),
        scheduler_hints={},
        **dict.fromkeys(unset),
    )


def main():
    given, aggregates = json.load(sys.stdin), {}
    hosts = [host_state(host, aggregates) for host in given["hosts"]]
    names = [*CONF.filter_scheduler.enabled_filters, "AggregateInstanceExtraSpecsFilter"]
    chosen = [each() for each in filters.all_filters() if each.__name__ in names]
    weighers = [each() for each in weights.all_weighers()]
    filtering, weighing, seconds = filters.HostFilterHandler(), weights.HostWeightHandler(), []
    for spec in map(request_spec, given["sizes"]):
        started = time.perf_counter()
        passed = filtering.get_filtered_objects(chosen, hosts, spec)
        weighing.get_weighed_objects(weighers, passed, spec)[0].obj.consume_from_request(spec)
        seconds.append(time.perf_counter() - started)
        assert len(passed) == len(hosts)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
