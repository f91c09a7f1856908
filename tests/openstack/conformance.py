"""Runs Tempest's compute tests, and an Ansible playbook twice, against a Moorage of its own with simulated hosts.

python -m tests.openstack.conformance [ansible | SUITE ...]

It prints each suite's counts and the cause of each failure, and exits 1 if one is not among the known differences.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import yaml

from tests.clients import PUBLIC_KEY
from tests.openstack import site as sites
from tests.placement import peer

HERE = Path(__file__).parent
_API = "tempest.api.compute."
SUITES = {
    "aggregates": [
        f"{_API}admin.test_aggregates_negative",
        "tempest.serial_tests.api.compute.admin.test_aggregates",
        "tempest.serial_tests.scenario.test_aggregates_basic_ops",
    ],
    "zones": [
        f"{_API}{name}"
        for name in (
            "admin.test_availability_zone",
            "admin.test_availability_zone_negative",
            "servers.test_availability_zone",
        )
    ],
    "hypervisors": [f"{_API}admin.test_hypervisor{end}" for end in ("", "_negative")],
    "services": [f"{_API}admin.test_services{end}" for end in ("", "_negative")],
    "flavors": [
        *(f"{_API}flavors.test_flavors{end}" for end in ("", "_negative")),
        *(f"{_API}admin.test_flavors{end}" for end in ("", "_access", "_access_negative", "_microversions")),
        *(f"{_API}admin.test_flavors_extra_specs{end}" for end in ("", "_negative")),
    ],
    "keypairs": [
        *(f"{_API}keypairs.test_keypairs{end}" for end in ("", "_negative", "_v22")),
        f"{_API}admin.test_keypairs_v210",
    ],
    "groups": [f"{_API}servers.test_server_group", "tempest.serial_tests.api.compute.admin.test_server_affinity"],
    "quotas": [f"{_API}test_quotas", *(f"{_API}limits.test_absolute_limits{end}" for end in ("", "_negative"))],
    "servers": [
        *(f"{_API}servers.test_{name}" for name in ("create_server", "delete_server", "servers", "servers_negative")),
        *(f"{_API}servers.test_{name}" for name in ("list_server_filters", "list_servers_negative", "server_tags")),
        *(
            f"{_API}servers.test_{name}{end}"
            for name in ("multiple_create", "server_addresses", "server_metadata")
            for end in ("", "_negative")
        ),
        *(f"{_API}servers.test_{name}" for name in ("server_actions", "servers_microversions", "disk_config")),
        *(f"{_API}admin.test_{name}" for name in ("servers", "servers_negative", "delete_server", "migrations")),
        *(
            f"{_API}admin.test_{name}"
            for name in ("live_migration", "live_migration_negative", "servers_on_multinodes")
        ),
    ],
}
KNOWN_DIFFERENCES = {
    "test_get_hypervisor_uptime": "Hosts do not report their uptime.",
    "test_boot_with_low_ram": "It creates an image through Glance.",
    "test_keypairsv22_create_list_show_with_type": "There are no x509 key pairs.",
    "with_same_name_policy|test_create_with_existing_server_name": "A name is unique in its project.",
    "test_create_server_with_scheduling_hint": "The hint same_host is not served.",
    "test_reset_state|in_error_state|filter_by_error_status": "It needs os-resetState, which is not served.",
    "test_inject_network_info|test_restore_server|migration_suspended": "The action is not served.",
    "test_remove_server_all_security_groups": "There are no security groups.",
    "test_get_console_output_with_unlimited_size": "It wants four lines, and a simulated guest prints two.",
    "test_resize_server_revert_deleted_flavor": "A server does not keep the id of a deleted flavor.",
}
"""A pattern for the names of tests → why they fail."""
_ABSENT = (
    *("pause", "suspend", "shelve", "rescue", "snapshot", "personality", "change_password", "enable_instance_password"),
    *("interface_attach", "vnc_console", "metadata_service", "attach_encrypted_volume"),
)
CONFIG = """
[DEFAULT]
log_file = {folder}/tempest.log
[oslo_concurrency]
lock_path = {folder}/locks
[auth]
use_dynamic_credentials = false
test_accounts_file = {folder}/accounts.yaml
[identity]
uri_v3 = {url}/identity/v3
[compute]
flavor_ref = 1
flavor_ref_alt = 2
image_ref = {debian}
image_ref_alt = {rocky}
min_compute_nodes = 3
max_microversion = 2.87
build_interval = 1
build_timeout = 30
[compute-feature-enabled]
resize = true
scheduler_enabled_filters = ServerGroupAffinityFilter,ServerGroupAntiAffinityFilter,AvailabilityZoneFilter
block_migration_for_live_migration = true
{absent}
[validation]
run_validation = false
[network-feature-enabled]
floating_ips = false
[service_available]
neutron = true
cinder = false
swift = false
"""


def configure(site):
    accounts = []
    for project, personas in {
        "shop": ("member", "reader", "manager"),
        "lab": ("alt_member", "alt_reader"),
        "third": ("member", "reader", "manager"),
        "admin": ("admin",),
    }.items():
        site.api.post("import/projects/", [{"name": project}], 200)
        for persona in personas:
            name, role = f"{project}-{persona}", "reader" if "reader" in persona else "member"
            user = {"name": name, "password": sites.PASSWORD, "projects": {project: role}}
            site.api.post("users/", user | ({"role": "admin"} if persona == "admin" else {}))
            accounts.append({"username": name, "password": sites.PASSWORD, "project_name": project, "roles": [persona]})
    (site.folder / "accounts.yaml").write_text(yaml.safe_dump(accounts))
    images = {image["name"]: image["id"] for image in site.api.all("images/")}
    absent = "\n".join(f"{feature} = false" for feature in _ABSENT)
    (site.folder / "tempest.conf").write_text(CONFIG.format(folder=site.folder, url=site.url, absent=absent, **images))


def tempest(tools, site, suite):
    """True if every failure is a known difference."""
    env = {"TEMPEST_CONFIG_DIR": str(site.folder), "TEMPEST_CONFIG": "tempest.conf", "HOME": str(site.folder)}
    results = site.folder / "results.json"
    subprocess.run(
        [tools / "python", HERE / "peer_scripts/tempest_run.py", results, *SUITES[suite]],
        env=env,
        cwd=site.folder,
        check=True,
    )
    outcomes, is_as_known = json.loads(results.read_text()), True
    counts = Counter(outcome for outcome, _ in outcomes.values())
    print(
        f"{suite}: {counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} not applicable", flush=True
    )
    for reason, count in Counter(detail for outcome, detail in outcomes.values() if outcome == "skipped").items():
        print(f"    {count} not applicable: {reason}")
    for test, (outcome, detail) in outcomes.items():
        if outcome == "failed":
            known = next((why for pattern, why in KNOWN_DIFFERENCES.items() if re.search(pattern, test)), None)
            print(f"    {'.'.join(test.split('.')[-2:])}: {known or 'UNEXPECTED ' + detail}")
            is_as_known &= known is not None
    return is_as_known


def ansible(tools, site):
    """True if the first run changes something and the second nothing."""
    sites.write_clouds(site, site.folder / "clouds.yaml")
    variables = json.dumps({"ansible_python_interpreter": str(tools / "python"), "public_key": PUBLIC_KEY})
    command = [tools / "ansible-playbook", "-i", "localhost,", "-e", variables, HERE / "playbook.yaml"]
    env = {
        "HOME": str(site.folder),
        "PATH": "/usr/bin:/bin",
        "LC_ALL": "C.UTF-8",
        "OS_CLIENT_CONFIG_FILE": str(site.folder / "clouds.yaml"),
    }
    changed = []
    for _ in range(2):
        ran = subprocess.run(
            command, env=env, cwd=site.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        recap = re.search(r"ok=\d+ +changed=(\d+).*", ran.stdout)
        print(f"ansible: {recap[0].strip()}" if recap and not ran.returncode else ran.stdout + ran.stderr, flush=True)
        if ran.returncode:
            return False
        changed.append(int(recap[1]))
    return changed[0] > changed[1] == 0


def main(*wanted):
    tools, verdicts = peer.build(HERE / "suite-requirements.txt") / "bin", []
    if suites := [suite for suite in wanted or SUITES if suite != "ansible"]:
        with tempfile.TemporaryDirectory() as folder, sites.running(Path(folder)) as site:
            configure(site)
            verdicts += [tempest(tools, site, suite) for suite in suites]
    if "ansible" in wanted or not wanted:
        with tempfile.TemporaryDirectory() as folder, sites.running(Path(folder)) as site:
            verdicts.append(ansible(tools, site))
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
