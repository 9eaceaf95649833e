from typing import Any

from django.db import migrations


def drop_pattern_index(apps: Any, schema_editor: Any) -> None:
    """On PostgreSQL, Django indexes a text key a second time for LIKE, which no query of ours uses."""
    if schema_editor.connection.vendor == "postgresql":
        name = schema_editor._create_index_name("cachegov_auditrecord", ["id"], suffix="_like")
        schema_editor.execute(f"DROP INDEX IF EXISTS {name}")


class Migration(migrations.Migration):
    dependencies = [("cachegov", "0003_rollups_by_outcome")]
    operations = [migrations.RunPython(drop_pattern_index, migrations.RunPython.noop)]
