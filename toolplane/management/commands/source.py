from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from toolplane.management.base import GatewayCommand
from tools.errors import GatewayError
from tools.sources import check_source


class Command(GatewayCommand):
    help = "Checks a source."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommands(parser)
        add(self._check).add_argument("name")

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
