from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('scheduler', '0013_share_samples'),
    ]

    operations = [
        migrations.AddField(
            model_name='request',
            name='exit_code',
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name='request',
            name='exited_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='request',
            name='on_exit',
            field=models.CharField(default='keep', max_length=255),
        ),
    ]
