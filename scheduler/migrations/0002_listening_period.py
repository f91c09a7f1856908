from django.db import migrations


class Migration(migrations.Migration):
    """Renames the model. Its table keeps its name."""

    dependencies = [("scheduler", "0001_initial")]
    operations = [
        migrations.AlterModelTable("Vigil", "scheduler_vigil"),
        migrations.RenameModel("Vigil", "ListeningPeriod"),
    ]
