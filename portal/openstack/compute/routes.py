"""What is served where. Each handler says in which microversions it exists."""

from portal.openstack.calls import reply
from portal.openstack.compute import (
    aggregates,
    flavors,
    hypervisors,
    key_pairs,
    migrations,
    new_servers,
    quotas,
    server_actions,
    server_groups,
    server_labels,
    server_lists,
    servers,
    services,
    versions,
)
from portal.openstack.front import Routes, Service

ROUTES: Routes = {
    "os-aggregates": {"GET": aggregates.index, "POST": aggregates.create},
    "os-aggregates/{aggregate}": {"GET": aggregates.read, "PUT": aggregates.update, "DELETE": aggregates.delete},
    "os-aggregates/{aggregate}/action": {"POST": aggregates.act},
    "os-availability-zone": {"GET": services.list_zones},
    "os-availability-zone/detail": {"GET": services.list_zones_in_detail},
    "os-hypervisors": {"GET": hypervisors.index},
    "os-hypervisors/detail": {"GET": hypervisors.index_in_detail},
    "os-hypervisors/statistics": {"GET": hypervisors.statistics},
    "os-hypervisors/{hypervisor}": {"GET": hypervisors.read},
    "os-hypervisors/{hypervisor}/uptime": {"GET": hypervisors.uptime},
    "os-hypervisors/{pattern}/search": {"GET": hypervisors.search},
    "os-hypervisors/{pattern}/servers": {"GET": hypervisors.search_with_servers},
    "os-services": {"GET": services.index},
    "os-services/{service}": {"PUT": services.update, "DELETE": services.delete},
    "flavors": {"GET": flavors.index, "POST": flavors.create},
    "flavors/detail": {"GET": flavors.index_in_detail},
    "flavors/{flavor}": {"GET": flavors.read, "PUT": flavors.update, "DELETE": flavors.delete},
    "flavors/{flavor}/action": {"POST": flavors.change_access},
    "flavors/{flavor}/os-flavor-access": {"GET": flavors.list_access},
    "flavors/{flavor}/os-extra_specs": {"GET": flavors.list_specs, "POST": flavors.add_specs},
    "flavors/{flavor}/os-extra_specs/{key}": {
        "GET": flavors.read_spec,
        "PUT": flavors.put_spec,
        "DELETE": flavors.delete_spec,
    },
    "os-keypairs": {"GET": key_pairs.index, "POST": key_pairs.create},
    "os-keypairs/{name}": {"GET": key_pairs.read, "DELETE": key_pairs.delete},
    "os-server-groups": {"GET": server_groups.index, "POST": server_groups.create},
    "os-server-groups/{group}": {"GET": server_groups.read, "DELETE": server_groups.delete},
    "os-quota-sets/{project}": {"GET": quotas.read, "PUT": quotas.update, "DELETE": quotas.delete},
    "os-quota-sets/{project}/detail": {"GET": quotas.read_in_detail},
    "os-quota-sets/{project}/defaults": {"GET": quotas.read_defaults},
    "limits": {"GET": quotas.limits},
    "servers": {"GET": server_lists.index, "POST": new_servers.create},
    "servers/detail": {"GET": server_lists.index_in_detail},
    "servers/{server}": {"GET": servers.read, "PUT": servers.update, "DELETE": servers.delete},
    "servers/{server}/action": {"POST": server_actions.act},
    "servers/{server}/ips": {"GET": servers.list_addresses},
    "servers/{server}/ips/{network}": {"GET": servers.read_addresses},
    "servers/{server}/os-security-groups": {"GET": servers.list_security_groups},
    "servers/{server}/metadata": {
        "GET": server_labels.list_metadata,
        "POST": server_labels.add_metadata,
        "PUT": server_labels.replace_metadata,
    },
    "servers/{server}/metadata/{key}": {
        "GET": server_labels.read_item,
        "PUT": server_labels.put_item,
        "DELETE": server_labels.delete_item,
    },
    "servers/{server}/tags": {
        "GET": server_labels.list_tags,
        "PUT": server_labels.replace_tags,
        "DELETE": server_labels.delete_tags,
    },
    "servers/{server}/tags/{tag}": {
        "GET": server_labels.check_tag,
        "PUT": server_labels.put_tag,
        "DELETE": server_labels.delete_tag,
    },
    "servers/{server}/migrations": {"GET": migrations.list_live},
    "servers/{server}/migrations/{migration}": {"GET": migrations.read_live, "DELETE": migrations.abort_live},
    "os-migrations": {"GET": migrations.index},
    "extensions": {"GET": lambda call: reply({"extensions": []})},
}
_OF_A_SERVER = "servers/[^/]+/"
NOT_SERVED = {
    "os-aggregates/[^/]+/images": "Hosts fetch an image when a guest first needs it, and not ahead.",
    f"images|{_OF_A_SERVER}os-server-password": "Moorage keeps no image data and no passwords of guests.",
    "os-quota-class-sets": "There are no quota classes. Set each project's quota.",
    f"os-(volumes|snapshots|assisted-volume-snapshots)|{_OF_A_SERVER}os-volume_attachments": (
        "Volumes are not served here. Use the portal, or /api/v1/volumes/."
    ),
    f"os-(networks|tenant-networks|floating-ip|security-group)|{_OF_A_SERVER}os-(virtual-)?interface": (
        "A server's networks are fixed when it is created, and Moorage has no floating addresses or security groups."
    ),
    f"os-console-auth-tokens|{_OF_A_SERVER}(remote-)?consoles": "Use the portal, or `moorage console`.",
    f"{_OF_A_SERVER}(os-instance-actions|diagnostics|topology|migrations/[^/]+/action)": (
        "This is not served. The request's page in the portal has its timeline, load and devices."
    ),
    "os-(hosts|simple-tenant-usage|instance_usage_audit_log|server-external-events|baremetal-nodes)": (
        "This part of Nova's API is not served."
    ),
}
SERVICE = Service(
    "compute",
    "v2.1",
    routes=ROUTES,
    open_routes={"": {"GET": versions.index}, "v2.1": {"GET": versions.read}},
    not_served=NOT_SERVED,
    negotiate=versions.negotiate,
)
