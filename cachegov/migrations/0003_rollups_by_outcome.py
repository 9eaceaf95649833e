from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cachegov", "0002_first_stamps"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="rollup",
            index=models.Index(fields=["span", "tenant", "outcome", "start"], name="rollup_outcome"),
        ),
    ]
