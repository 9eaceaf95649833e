import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import get_commands

from tests.support.gateway import BIN, clean_environment
from tests.support.manifests import manifest
from toolplane.management.utility import Utility

ROOT = Path(__file__).parents[2]
OURS = sorted(name for name, app in get_commands().items() if app == "toolplane")


def test_a_command_that_would_break_the_control_state_changes_nothing(install):
    installation = install()
    installation.apply(manifest("Tenant", "acme"))
    (installation.folder / "rows.json").write_text(json.dumps([{"model": "tools.counter", "pk": 9, "fields": {}}]))

    def everything():
        tables = installation.sql("SELECT name FROM sqlite_master WHERE type = 'table'")
        return {name: installation.sql(f"SELECT * FROM {name}") for (name,) in tables}

    before = everything()
    for command, advice in {
        "flush --noinput": "toolplane cache flush",
        "loaddata rows.json": "toolplane apply",
        "migrate tools zero": "toolplane init",
        "migrate --fake tools 0001": "toolplane init",
    }.items():
        done = installation.run(*command.split(), check=False)
        assert (done.returncode, advice in done.stderr, done.stdout) == (1, True, ""), command
    ambiguous = installation.run("migrate", "--fak", check=False)
    assert (ambiguous.returncode, "Traceback" in ambiguous.stderr) == (2, False)
    assert "No migrations to apply" in installation.run("migrate", "--noinput").stdout
    assert everything() == before
    installation.apply(manifest("Tenant", "other"))


def is_refused(name, *arguments):
    try:
        Utility(["toolplane", name, *arguments]).fetch_command(name)
    except SystemExit as stop:
        return "Nothing was changed" in str(stop)
    return False


def test_only_the_harmless_of_djangos_commands_run():
    assert {name for name in get_commands() if not is_refused(name)} - set(OURS) == {
        *("changepassword", "check", "clearsessions", "createsuperuser", "dbshell", "diffsettings", "dumpdata"),
        *("findstatic", "inspectdb", "migrate", "runserver", "shell", "showmigrations", "sqlmigrate"),
        *("makemigrations", "optimizemigration", "squashmigrations"),
    }


def test_migrate_runs_forwards_only_however_its_options_are_spelt():
    harmful = ["tools 0001", "--noinput auth zero", "--fake", "--fake-i", "tools --pru", "tools --plan --prune"]
    assert [line for line in harmful if not is_refused("migrate", *line.split())] == []
    assert [line for line in ("tools", "--plan", "--check", "-v 0") if is_refused("migrate", *line.split())] == []


def test_an_installed_package_gets_no_new_migration(tmp_path):
    for package in ("toolplane", "cachegov", "tools"):
        shutil.copytree(ROOT / package, tmp_path / package)
    shutil.copytree(ROOT / "templates", tmp_path / "toolplane/bundled/templates")
    before = set(tmp_path.glob("*/migrations/*.py"))
    command = [sys.executable, "-m", "toolplane", "makemigrations", "--empty", "tools"]
    done = subprocess.run(command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True)
    assert ("installed package" in done.stderr, set(tmp_path.glob("*/migrations/*.py"))) == (True, before)


@pytest.mark.parametrize(
    "command",
    [
        [BIN / "toolplane"],
        [BIN / "toolplane", "--help"],
        [BIN / "bridgectl", "help"],
        [sys.executable, ROOT / "manage.py", "-h"],
    ],
)
def test_help_describes_our_commands_first_and_lists_none_that_is_refused(command, tmp_path):
    done = subprocess.run(command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True, check=True)
    described = re.findall(r"^  (\w+) +\S+ .+\.$", done.stdout, re.MULTILINE)
    assert (described[: len(OURS)], "createsuperuser" in described) == (OURS, True)
    assert ([name for name in described if is_refused(name)], list(tmp_path.iterdir())) == ([], [])
