from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('scheduler', '0005_count_quota_use'),
    ]

    operations = [
        migrations.CreateModel(
            name='SchedulerState',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('passed_at', models.DateTimeField(null=True)),
                ('backlog_worker', models.CharField(default='', max_length=32)),
                ('backlog_seen_at', models.DateTimeField(null=True)),
            ],
        ),
    ]
