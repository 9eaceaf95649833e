from django.db import migrations, models

from tools.models import random_id


class Migration(migrations.Migration):
    """Renames fields. Their columns stay as they are."""

    dependencies = [("tools", "0003_revocations_by_issuer")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("counter", "stamp", "nonce"),
                migrations.AlterField(
                    "counter", "nonce", models.CharField(db_column="stamp", default=random_id, max_length=16)
                ),
                migrations.RenameField("change", "previous_stamp", "previous_nonce"),
                migrations.AlterField(
                    "change", "previous_nonce", models.CharField(db_column="previous_stamp", max_length=16)
                ),
                migrations.RenameField("resource", "stamp", "revision_id"),
                migrations.AlterField(
                    "resource", "revision_id", models.CharField(db_column="stamp", default=random_id, max_length=16)
                ),
                migrations.RenameField("sourcecheck", "stamp", "revision_id"),
                migrations.AlterField("sourcecheck", "revision_id", models.CharField(db_column="stamp", max_length=16)),
            ]
        )
    ]
