from django.db import migrations


def number_aggregates(apps, schema_editor):
    """Each took a revision when it was made, so these numbers are below those that later ones get."""
    Aggregate = apps.get_model("scheduler", "Aggregate")
    for number, id in enumerate(list(Aggregate.objects.order_by("created_at", "name").values_list("id", flat=True)), 1):
        Aggregate.objects.filter(id=id).update(number=number)


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0024_compute_api")]
    operations = [migrations.RunPython(number_aggregates, migrations.RunPython.noop)]
