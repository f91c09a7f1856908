"""Runs in the peers' environment. One process for each client, since loading one takes seconds."""

import contextlib
import io
import json
import os
import shlex
import sys
import time

import openstack
from novaclient import shell as nova_shell
from openstackclient import shell as openstack_shell


def run(main, line):
    with contextlib.redirect_stdout(printed := io.StringIO()):
        code = main(shlex.split(line))
    assert not code, line
    return printed.getvalue()


def with_the_command():
    def cloud(name):
        return lambda line: run(openstack_shell.main, f"--os-cloud {name} {line}")

    admin, shop, seen = cloud("admin"), cloud("shop"), {}
    admin("aggregate create --zone east --property disk=ssd fast")
    admin("aggregate add host fast node-1")
    seen["aggregate"] = json.loads(admin("aggregate show fast -f json"))
    admin("compute service set --disable --disable-reason fan node-3 nova-compute")
    seen["services"] = json.loads(admin("compute service list --long -f json"))
    seen["hypervisors"] = json.loads(admin("hypervisor list --long -f json"))
    admin("flavor create --private --project shop --vcpus 1 --ram 256 --disk 1 --property disk=ssd shops")
    admin("quota set --instances 5 shop")
    shop("server create --flavor shops --image debian --network lan --availability-zone east --property a=b web")
    while (server := json.loads(shop("server show web -f json")))["status"] == "BUILD":
        time.sleep(0.1)
    seen["server"], seen["servers"] = server, json.loads(shop("server list -f json"))
    return seen


def with_novaclient():
    os.environ.update(OS_AUTH_TYPE="v3applicationcredential", OS_APPLICATION_CREDENTIAL_ID="any")
    os.environ.update(OS_AUTH_URL=sys.argv[2], OS_APPLICATION_CREDENTIAL_SECRET=sys.argv[3], OS_PROJECT_NAME="admin")
    os.environ["OS_USERNAME"] = "admin"  # The command insists on one, though a credential needs none.

    def nova(line):
        return run(nova_shell.OpenStackComputeShell().main, line)

    nova("aggregate-create old west")
    nova("aggregate-add-host old node-2")
    nova("aggregate-set-metadata old disk=hdd")
    nova("boot --flavor small --image debian --availability-zone west archive")
    return {"aggregates": nova("aggregate-list"), "servers": nova("list --all-tenants")}


def with_the_sdk():
    cloud = openstack.connect("shop")
    compute, statuses = cloud.compute, []

    def wait(status):
        statuses.append(compute.wait_for_server(compute.get_server(server.id), status, interval=0.1, wait=60).status)

    cloud.create_keypair("laptop")
    group = compute.create_server_group(name="apart", policy="anti-affinity")
    server = cloud.create_server(
        "sdk", image="debian", flavor="small", network="lan", key_name="laptop", group=group.id, auto_ip=False
    )
    wait("ACTIVE")
    compute.stop_server(server), wait("SHUTOFF")
    compute.start_server(server), wait("ACTIVE")
    compute.resize_server(server, "2"), wait("VERIFY_RESIZE")
    compute.confirm_server_resize(server), wait("ACTIVE")
    compute.rebuild_server(server, image=cloud.get_image_id("rocky")), wait("ACTIVE")
    compute.set_server_metadata(server, role="db")
    described = cloud.get_server("sdk")
    cloud.delete_server("sdk")
    return {"statuses": statuses, "metadata": described.metadata, "flavor": described.flavor.original_name}


print(json.dumps({"openstack": with_the_command, "nova": with_novaclient, "sdk": with_the_sdk}[sys.argv[1]]()))
