import django.db.models.deletion
import uuid
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('scheduler', '0009_request_tags'),
    ]

    operations = [
        migrations.CreateModel(
            name='ClockReading',
            fields=[
                ('boot', models.CharField(max_length=255, primary_key=True, serialize=False)),
                ('time', models.FloatField()),
                ('uptime', models.FloatField()),
            ],
        ),
        migrations.AddField(
            model_name='agent',
            name='compared_revision',
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='agent',
            name='missing',
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name='guest',
            name='adopted_move',
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name='ledger',
            name='doubted_revision',
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='ledger',
            name='review',
            field=models.JSONField(default=dict),
        ),
        migrations.AlterField(
            model_name='consumer',
            name='kind',
            field=models.CharField(choices=[('request', 'Request'), ('move', 'Move'), ('lease', 'Lease'), ('external', 'External'), ('unknown', 'Unknown guest')], max_length=16),
        ),
        migrations.CreateModel(
            name='FreshOrder',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('expiry', 'Expiry'), ('lease_end', 'Lease End'), ('delete', 'Delete'), ('start', 'Start'), ('power', 'Power'), ('move', 'Move'), ('plan', 'Plan'), ('wipe', 'Wipe')], max_length=16)),
                ('object_id', models.UUIDField()),
                ('revision', models.BigIntegerField()),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('kind', 'object_id'), name='one_fresh_order')],
            },
        ),
        migrations.CreateModel(
            name='UnknownGuest',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ('guest_id', models.UUIDField(db_index=True)),
                ('report', models.JSONField()),
                ('held', models.JSONField(default=dict)),
                ('found_at', models.DateTimeField()),
                ('removal_revision', models.BigIntegerField(default=0)),
                ('host', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='unknown_guests', to='scheduler.provider')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('host', 'guest_id'), name='one_unknown_guest_per_host')],
            },
        ),
    ]
