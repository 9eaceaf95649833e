from typing import Any

from django.db import migrations


def create_first_rows(apps: Any, schema_editor: Any) -> None:
    """Both get random stamps, so that no two installations start with the same keys."""
    apps.get_model("tools", "Counter").objects.create()
    apps.get_model("cachegov", "Stamp").objects.create(target="all")


class Migration(migrations.Migration):
    dependencies = [("cachegov", "0001_initial"), ("tools", "0001_initial")]
    operations = [migrations.RunPython(create_first_rows)]
