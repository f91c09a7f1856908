from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler", "0008_plan_leases"),
    ]

    operations = [
        migrations.AddField(
            model_name="request",
            name="tags",
            field=models.JSONField(default=list),
        ),
    ]
