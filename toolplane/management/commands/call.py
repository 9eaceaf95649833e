import os
from argparse import ArgumentParser
from typing import Any

from cachegov.invalidation import intents
from cachegov.outcome import CallOptions
from toolplane.management.base import MAX_SHOWN_DEPTH, GatewayCommand
from toolplane.trial import call_as
from tools.errors import ValidationFailed
from tools.identity.callers import Impersonation
from tools.manifests.kinds import PRODUCTION
from tools.values import jsonvalue


class Command(GatewayCommand):
    help = "Makes one call as a principal, and shows its provenance. It shares the servers' cache only through Redis."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("tool")
        parser.add_argument("--arguments", default="{}", help="A JSON object")
        parser.add_argument("--as", dest="principal", required=True)
        parser.add_argument("--environment", default=PRODUCTION)
        parser.add_argument("--role")
        parser.add_argument("--no-cache", action="store_true")

    def run(self, **options: Any) -> None:
        try:
            arguments = jsonvalue.decode(os.fsencode(options["arguments"]))
        except jsonvalue.InvalidJson as error:
            raise ValidationFailed(f"--arguments {error}.") from None
        if not isinstance(arguments, dict):
            raise ValidationFailed("--arguments must be a JSON object.")
        intents.settle_due()
        login = Impersonation(options["principal"], self.actor, options["environment"])
        chosen = CallOptions(options["role"], no_cache=options["no_cache"])
        answer = self.runtime.portal.run(call_as(self.runtime, login, "command", options["tool"], arguments, chosen))
        said = {"upstream": answer.upstream} if answer.upstream else {}
        if self.format == "table":
            self.stdout.write(jsonvalue.pretty(answer.result) + "\n\n")
            self.show(said | answer.provenance)
        else:
            result = jsonvalue.decode(answer.result, MAX_SHOWN_DEPTH)
            self.show({"result": result, **said, "provenance": answer.provenance})
