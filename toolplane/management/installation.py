"""Creating the data folder and the control database, and checking that they exist."""

import os
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from toolplane.admin.roles import create_groups
from toolplane.management import upgrading
from tools.errors import ValidationFailed


def initialise() -> dict[str, list[str]]:
    """After an upgrade, gives each change of behaviour with the stored tools that it affects."""
    try:
        settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
        if settings.DATA_DIR.stat().st_uid == os.geteuid():
            settings.DATA_DIR.chmod(0o700)
        if not settings.HAS_SECRET_KEY:
            settings.SECRET_KEY_FILE.touch(mode=0o600)
            settings.SECRET_KEY_FILE.write_text(settings.SECRET_KEY)
        if connection.vendor == "sqlite" and not _sqlite_file().exists():
            _sqlite_file().touch(mode=0o600)
    except OSError as error:
        raise ValidationFailed(
            f"Cannot prepare {error.filename}: {error.strerror}.", "Check TOOLPLANE_DATA_DIR."
        ) from None
    is_upgrade = upgrading.is_first_release()
    call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    create_groups()
    return upgrading.changed_tools() if is_upgrade else {}


def check_initialised() -> None:
    # Before connecting, which would create an empty SQLite file.
    if not settings.HAS_SECRET_KEY or (connection.vendor == "sqlite" and not _sqlite_file().exists()):
        raise ValidationFailed(f"ToolPlane is not initialised in {settings.DATA_DIR}.", "Run `toolplane init` first.")
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise ValidationFailed(
            "The control database is not initialised for this release.", "Run `toolplane init` first."
        )


def _sqlite_file() -> Path:
    return Path(connection.settings_dict["NAME"])
