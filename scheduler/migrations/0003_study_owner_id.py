from django.conf import settings
from django.db import migrations, models


def fill_in_owners(apps, schema_editor):
    Study, User = apps.get_model("scheduler", "Study"), apps.get_model(settings.AUTH_USER_MODEL)
    for user_id, name in User.objects.filter(name__in=Study.objects.values("owner")).values_list("id", "name"):
        Study.objects.filter(owner=name).update(owner_id=user_id)


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0002_listening_period"), ("accounts", "0001_initial")]
    operations = [
        migrations.AddField("Study", "owner_id", models.UUIDField(null=True)),
        migrations.RunPython(fill_in_owners, migrations.RunPython.noop),
    ]
