from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('scheduler', '0007_literal_specs'),
    ]

    operations = [
        migrations.AddField(
            model_name='plan',
            name='leases',
            field=models.JSONField(default=list),
        ),
    ]
