"""`moorage import` and `moorage export` as real processes."""

from tests.imports import openb
from tests.parts import shared_data


def test_import_and_export_beside_a_running_server(embedded, tmp_path):
    embedded.serve()
    file = tmp_path / "file.csv"
    file.write_text("name,vcpus,memory_mb\na,lots,1\nb,4,some\n")
    refused = embedded.run("import", "hosts", file)
    assert refused.returncode == 1
    assert 'Row 2, column vcpus: "lots" is not a number.\nRow 3, column memory_mb' in refused.stderr

    file.write_text("name;vcpus;memory\na;4;64 GB\n")
    assert "Row 2: create a" in embedded.run("import", "hosts", file, "--dry-run").stdout
    assert "Row 2: create a" in embedded.run("import", "--dry-run", "hosts", file).stdout
    assert embedded.api.all("hosts/") == []
    assert embedded.run("import", "hosts", file).stdout == "Hosts: 1 created, 0 updated, 0 unchanged.\n"
    assert embedded.api.get("hosts/a/")["capacity"] == {"VCPU": 4, "MEMORY_MB": 65536}

    file.write_text("name,vcpus\nfits,3\nwaits,3\n")
    assert "1 placed, 1 waiting." in embedded.run("import", "requests", file).stdout
    assert "fits,admin,vm,,,,SCHEDULED_DEPLOY,a,3,," in embedded.run("export", "requests").stdout


def test_requests_are_queued_when_no_server_is_running(embedded, tmp_path):
    (tmp_path / "r.yaml").write_text("- {name: a, vcpus: 1}\n")
    embedded.succeed("prepare")
    done = embedded.run("import", "requests", tmp_path / "r.yaml")
    assert done.returncode == 0
    assert "queued" in done.stderr


def test_the_openb_cluster_is_filled_correctly(embedded):
    folder = shared_data("openb")
    embedded.serve()
    for kind in openb.FILES:
        done = embedded.run("import", kind, folder / f"{kind}.csv")
        assert done.returncode == 0, done.stderr
    statuses = openb.judge(embedded.api, folder)
    assert f"{statuses['SCHEDULED_DEPLOY']:,} placed, {statuses['WAITING']:,} waiting." in done.stdout
    assert embedded.run("audit").returncode == 0
