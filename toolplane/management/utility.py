"""Which commands run, and the list that `--help` prints."""

import sys
from pathlib import Path

from django.conf import settings
from django.core.management import BaseCommand, ManagementUtility, get_commands, load_command_class

# Django's commands know nothing of the counter, the history or the audit, so only those named here run.
_FROM_DJANGO = {
    "changepassword": "Changes the password of an admin login.",
    "check": "Names unsafe settings.",
    "clearsessions": "Deletes the admin's expired sessions.",
    "createsuperuser": "Makes a login for the admin.",
    "dbshell": "Opens the control database's own client. Servers do not see what you change there.",
    "diffsettings": "Prints the settings, secrets included.",
    "dumpdata": "Prints the control database's rows.",
    "findstatic": "Finds one of the admin's static files.",
    "inspectdb": "Prints the control database's tables as models.",
    "migrate": "Applies pending migrations, as `init` does.",
    "runserver": "Serves every route for development, with no streams and no cancellation.",
    "shell": "Opens Python with the gateway's settings.",
    "showmigrations": "Lists migrations, and whether each is applied.",
    "sqlmigrate": "Prints a migration's SQL.",
}
# These write migration files, which in an installed package would collide with the next release's.
_FOR_A_CHECKOUT = ("makemigrations", "optimizemigration", "squashmigrations")
_ERASES = "is for erasing manifests, tokens and the audit. To empty the cache, run `{program} cache flush --all`"
_REFUSALS = {
    "flush": _ERASES,
    "sqlflush": _ERASES,
    "loaddata": "would write rows with no check or history, unseen by running servers. Run `{program} apply -f PATH`",
    "remove_stale_contenttypes": "would delete permissions that staff may hold",
    "testserver": "would replace a database, and not serve the gateway. Run `{program} demo`",
    "collectstatic": "is not needed, since `{program} serve` serves the admin's files",
    **dict.fromkeys(_FOR_A_CHECKOUT, "would write into the installed package. Run it in a checkout"),
}


class Utility(ManagementUtility):
    def __init__(self, argv: list[str]) -> None:
        super().__init__(argv)
        if Path(argv[0]).name == "__main__.py":
            self.prog_name = "python -m toolplane"

    def main_help_text(self, commands_only: bool = False) -> str:
        ours = {name: load_command_class("toolplane", name).help for name in _our_commands()}
        if commands_only:
            return "\n".join([*ours, *_FROM_DJANGO])
        return (
            f"Usage: {self.prog_name} COMMAND [options]\n\n"
            f"Commands:\n{_listing(ours)}\n\n"
            f"From Django:\n{_listing(_FROM_DJANGO)}\n\n"
            f"Run `{self.prog_name} COMMAND --help` for a command's options."
        )

    def fetch_command(self, subcommand: str) -> BaseCommand:
        command = super().fetch_command(subcommand)
        if reason := self._refusal(subcommand, command):
            sys.exit(f"Error: Nothing was changed: Django's `{subcommand}` {reason.format(program=self.prog_name)}.")
        return command

    def _refusal(self, name: str, command: BaseCommand) -> str | None:
        if name == "migrate" and self.argv[1] == name:
            parser = command.create_parser(self.prog_name, name)
            parser.called_from_command_line = True
            options = parser.parse_args(self.argv[2:])
            if options.migration_name or options.fake or options.fake_initial or options.prune:
                return "can lose data with a migration's name, --fake, --fake-initial or --prune. Run `{program} init`"
        if name in _FROM_DJANGO or name in _our_commands() or (name in _FOR_A_CHECKOUT and _is_checkout()):
            return None
        return _REFUSALS.get(name, "has no use here. Run `{program} --help` for the commands")


def _our_commands() -> list[str]:
    return sorted(name for name, app in get_commands().items() if app == "toolplane")


def _is_checkout() -> bool:
    return settings.PACKAGE_DIR.parent == settings.BUNDLE_DIR


def _listing(commands: dict[str, str]) -> str:
    return "\n".join(f"  {name:<17}{text.partition('. ')[0].rstrip('.')}." for name, text in commands.items())
