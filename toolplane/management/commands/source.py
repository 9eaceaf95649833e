from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from toolplane.management.base import GatewayCommand
from tools.connectors import connector_for
from tools.connectors.base import Tracking
from tools.errors import GatewayError, ValidationFailed
from tools.execution.inspection import check_source, get_source
from tools.manifests.kinds import PRODUCTION


class Command(GatewayCommand):
    help = "Checks a source, and installs or removes change tracking in a PostgreSQL one."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommands(parser)
        add(self._check).add_argument("name")
        for subparser in (add(self._track), add(self._untrack)):
            subparser.add_argument("name")
            subparser.add_argument("--admin-url", help="The source's database, as a superuser. It is not stored.")
            subparser.add_argument("--environment", default=PRODUCTION)
            subparser.add_argument("--print", action="store_true", help="Print the SQL, and run nothing")

    def _check(self, **options: Any) -> None:
        """Connects to a source in each of its environments, and reports what would stop or slow its tools."""
        findings = [
            {"environment": environment, **asdict(finding)}
            for environment, found in check_source(options["name"]).items()
            for finding in found
        ]
        self.show(findings)
        if any(finding["level"] == "error" for finding in findings):
            raise GatewayError(f"The source {options['name']} has errors.")

    def _track(self, **options: Any) -> None:
        """Logs which tables each transaction writes, so that unrelated writes leave entries warm."""
        tracking = _tracking(options)
        self._carry_out(tracking, tracking.install, {"tracking": "installed", "note": tracking.note}, options)

    def _untrack(self, **options: Any) -> None:
        """Removes all that `track` installed."""
        tracking = _tracking(options)
        self._carry_out(tracking, tracking.remove, {"tracking": "removed"}, options)

    def _carry_out(self, tracking: Tracking, script: str, outcome: dict[str, str], options: dict[str, Any]) -> None:
        if options["print"]:
            self.stdout.write(script)
            return
        if not options["admin_url"]:
            raise ValidationFailed("Give --admin-url to run the SQL, or --print to see it.")
        tracking.run(options["admin_url"], script)
        self.show({"source": options["name"], "environment": options["environment"], **outcome})


def _tracking(options: dict[str, Any]) -> Tracking:
    source = get_source(options["name"])
    return connector_for(source.type).tracking(source, options["environment"])
