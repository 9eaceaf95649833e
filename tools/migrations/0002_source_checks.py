import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tools", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="SourceCheck",
            fields=[
                (
                    "source",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="tools.resource",
                    ),
                ),
                ("stamp", models.CharField(max_length=16)),
                ("findings", models.JSONField()),
                ("at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AlterModelOptions(
            name="source",
            options={"permissions": [("check_source", "Can check a source's connection")]},
        ),
        migrations.AlterModelOptions(
            name="tool",
            options={
                "permissions": [
                    ("try_tool", "Can call a tool as any principal"),
                    ("tune_tool", "Can change a tool's cache settings"),
                ]
            },
        ),
    ]
