from uuid import uuid4

from django.db import migrations
from django.utils import timezone


def open_review(apps, schema_editor):
    """An older backup is loaded first and migrated afterwards. Its stamp shows that it has just been restored."""
    for ledger in apps.get_model("scheduler", "Ledger").objects.filter(stamp__startswith="restored"):
        ledger.doubted_revision = ledger.revision
        ledger.review = {
            "id": str(uuid4()),
            "cause": "restore",
            "reason": "The ledger was restored from a backup.",
            "opened_at": timezone.now().isoformat(),
            "clock_revision": ledger.revision,
            "orders_revision": ledger.revision,
        }
        ledger.save()


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0010_reviews_and_unknown_guests")]

    operations = [migrations.RunPython(open_review, migrations.RunPython.noop)]
