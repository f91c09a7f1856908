from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('scheduler', '0023_failovers'),
    ]

    operations = [
        migrations.AddField(
            model_name='aggregate',
            name='number',
            field=models.BigIntegerField(null=True, unique=True),
        ),
        migrations.AddField(
            model_name='aggregate',
            name='updated_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='flavor',
            name='compute_id',
            field=models.CharField(max_length=255, null=True, unique=True),
        ),
        migrations.AddField(
            model_name='flavor',
            name='compute_labels',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='flavor',
            name='description',
            field=models.TextField(default=''),
        ),
        migrations.AddField(
            model_name='flavor',
            name='projects',
            field=models.ManyToManyField(related_name='private_flavors', to='scheduler.project'),
        ),
        migrations.AddField(
            model_name='flavor',
            name='public',
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name='provider',
            name='forced_down',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='request',
            name='compute_labels',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='request',
            name='description',
            field=models.CharField(default=None, max_length=255, null=True),
        ),
        migrations.AddField(
            model_name='request',
            name='locked',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='request',
            name='metadata',
            field=models.JSONField(default=dict),
        ),
    ]
