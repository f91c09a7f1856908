"""Requests and leases that exist hold, or were promised, the amounts that they were given. They keep them."""

from django.db import migrations, models


def retry_waiting_requests(apps, schema_editor):
    """Some wait for metadata that no host can have, such as hide_hypervisor_id."""
    apps.get_model("scheduler", "Ledger").objects.update(retried_revision=0)


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0006_scheduler_state")]
    operations = [
        step
        for model in ("lease", "request")
        for step in (
            migrations.AddField(model, "literal_specs", models.BooleanField(default=True)),
            migrations.AlterField(model, "literal_specs", models.BooleanField(default=False)),
        )
    ] + [migrations.RunPython(retry_waiting_requests, migrations.RunPython.noop)]
