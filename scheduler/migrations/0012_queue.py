import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('scheduler', '0011_review_older_backup'),
    ]

    operations = [
        migrations.CreateModel(
            name='Hold',
            fields=[
                ('request', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='hold', serialize=False, to='scheduler.request')),
                ('name', models.CharField(max_length=255)),
                ('project_id', models.UUIDField()),
                ('since', models.DateTimeField()),
                ('start', models.DateTimeField(null=True)),
                ('end', models.DateTimeField(null=True)),
                ('start_is_known', models.BooleanField()),
                ('preempting', models.BooleanField()),
                ('slots', models.JSONField()),
            ],
        ),
        migrations.AddField(
            model_name='project',
            name='max_priority',
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name='project',
            name='overdue_served',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='project',
            name='queue_over_quota',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='project',
            name='recent_use',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='project',
            name='recent_use_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='project',
            name='share',
            field=models.FloatField(default=1),
        ),
        migrations.AddField(
            model_name='request',
            name='max_runtime',
            field=models.IntegerField(default=None, null=True),
        ),
        migrations.AddField(
            model_name='request',
            name='preempt_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='request',
            name='preempted_for',
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name='request',
            name='preemptible',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='request',
            name='priority',
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name='request',
            name='queued_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='request',
            name='requeue',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='request',
            name='runs_until',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='schedulerstate',
            name='reviewed_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddIndex(
            model_name='request',
            index=models.Index(condition=models.Q(('runs_until__isnull', False)), fields=['runs_until'], name='request_runs_until_set'),
        ),
        migrations.AddIndex(
            model_name='request',
            index=models.Index(condition=models.Q(('preempted_for__isnull', False)), fields=['preempted_for'], name='request_preempted_for_set'),
        ),
        migrations.AddIndex(
            model_name='request',
            index=models.Index(condition=models.Q(('preempt_at__isnull', False)), fields=['preempt_at'], name='request_preempt_at_set'),
        ),
        migrations.AddIndex(
            model_name='request',
            index=models.Index(condition=models.Q(('host__isnull', False), ('preemptible', True)), fields=['priority'], name='request_preemptible'),
        ),
    ]
