import django.utils.timezone
import uuid
from django.db import migrations, models


def count_cores_as_vcpu(apps, schema_editor):
    """A project with a VCPU limit and no PCPU limit keeps its guests, even if that takes it past the limit."""
    for project in apps.get_model("scheduler", "Project").objects.filter(used__has_key="PCPU"):
        if "VCPU" in project.quota and "PCPU" not in project.quota:
            used = project.used["VCPU"] = project.used.get("VCPU", 0) + project.used["PCPU"]
            project.used_when_lowered |= {"VCPU": used} if used > project.quota["VCPU"] else {}
            project.save()


class Migration(migrations.Migration):

    dependencies = [
        ('scheduler', '0018_storage'),
    ]

    operations = [
        migrations.CreateModel(
            name='PciAlias',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ('name', models.CharField(max_length=255, unique=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('vendor_id', models.CharField(default='', max_length=4)),
                ('product_id', models.CharField(default='', max_length=4)),
                ('device_type', models.CharField(default='', max_length=16)),
                ('resource_class', models.CharField(default='', max_length=255)),
                ('traits', models.JSONField(default=list)),
                ('numa_policy', models.CharField(default='legacy', max_length=16)),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.AddField(
            model_name='lease',
            name='implied_specs',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='request',
            name='implied_specs',
            field=models.JSONField(default=dict),
        ),
        migrations.RunPython(count_cores_as_vcpu, migrations.RunPython.noop),
    ]
