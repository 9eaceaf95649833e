import json
from typing import Any

from django.db import migrations, models


def record_issuers(apps: Any, _: Any) -> None:
    """From the history, which also holds the manifests of deleted providers."""
    revocations = apps.get_model("tools", "Revocation").objects
    revisions = apps.get_model("tools", "Revision").objects.filter(kind="IdentityProvider").exclude(body="")
    for name, body, at in list(revisions.order_by("id").values_list("name", "body", "at")):
        # A provider's first manifest stands for all of its revocations, until a later one predates them.
        made_since = models.Q(at__gt=at) | models.Q(issuer="")
        revocations.filter(made_since, provider=name).update(issuer=json.loads(body)["spec"]["issuer"])


class Migration(migrations.Migration):
    dependencies = [
        ("tools", "0002_source_checks"),
    ]

    operations = [
        migrations.AddField(
            model_name="revocation", name="issuer", field=models.TextField(default=""), preserve_default=False
        ),
        migrations.AddIndex(
            model_name="revocation", index=models.Index(fields=["value", "claim"], name="revocation_lookup")
        ),
        migrations.RunPython(record_issuers, migrations.RunPython.noop),
    ]
