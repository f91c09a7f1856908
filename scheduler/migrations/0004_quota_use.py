import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('scheduler', '0003_study_owner_id'),
    ]

    operations = [
        migrations.AddField(
            model_name='move',
            name='counted',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='project',
            name='use',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='project',
            name='used_when_lowered',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='request',
            name='counted',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='request',
            name='off_leased_hosts',
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name='lease',
            name='flavor',
            field=models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='%(class)ss', to='scheduler.flavor'),
        ),
        migrations.AlterField(
            model_name='lease',
            name='image',
            field=models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='%(class)ss', to='scheduler.image'),
        ),
        migrations.AlterField(
            model_name='lease',
            name='kind',
            field=models.CharField(choices=[('vm', 'VM'), ('container', 'Container'), ('baremetal', 'Bare metal')], default='vm', max_length=16),
        ),
        migrations.AlterField(
            model_name='request',
            name='flavor',
            field=models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='%(class)ss', to='scheduler.flavor'),
        ),
        migrations.AlterField(
            model_name='request',
            name='image',
            field=models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='%(class)ss', to='scheduler.image'),
        ),
        migrations.AddIndex(
            model_name='lease',
            index=models.Index(condition=models.Q(('flavor__isnull', False)), fields=['flavor'], name='lease_flavor_set'),
        ),
        migrations.AddIndex(
            model_name='lease',
            index=models.Index(condition=models.Q(('image__isnull', False)), fields=['image'], name='lease_image_set'),
        ),
    ]
