import re
from argparse import ArgumentParser
from datetime import UTC, datetime, timedelta
from typing import Any

from django.utils import timezone

from toolplane.management.base import GatewayCommand
from tools.errors import ValidationFailed
from tools.identity import revocations, tokens
from tools.manifests.kinds import PRODUCTION
from tools.models import Token

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Command(GatewayCommand):
    help = "Issues and revokes API tokens, and ends logins made with a JWT."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommands(parser)
        create = add(self.create)
        create.add_argument("--principal", "--name", required=True)
        create.add_argument("--environment", default=PRODUCTION)
        create.add_argument("--scope", action="append", default=[], help="mcp (the default), metrics or admin")
        create.add_argument(
            "--role", action="append", default=[], help="Limit the token to some of the principal's roles"
        )
        create.add_argument("--expires", help="Such as 30d, 12h or 2030-01-01")
        add(self.list_)
        add(self.revoke).add_argument("id")
        for method, name in (
            (self.end_login, "sid"),
            (self.disable_subject, "subject"),
            (self.enable_subject, "subject"),
        ):
            subparser = add(method)
            subparser.add_argument("provider")
            subparser.add_argument(name)

    def create(self, **options: Any) -> None:
        """Issues a token, which is shown only now."""
        token, secret = tokens.issue(
            options["principal"],
            self.actor,
            environment=options["environment"],
            scopes=[scope for given in options["scope"] for scope in given.split(",")],
            roles=options["role"],
            expires_at=_expiry(options["expires"]) if options["expires"] is not None else None,
        )
        self.show({"id": token.id, "token": secret})

    def list_(self, **options: Any) -> None:
        """Lists tokens with the roles that they hold now, and without their secrets."""
        self.show(tokens.describe_all(Token.objects.order_by("created_at")))

    def revoke(self, **options: Any) -> None:
        """Revokes a token, on every server, before it returns."""
        tokens.revoke(options["id"], self.actor)
        self.show({"id": options["id"], "status": "revoked"})

    def end_login(self, **options: Any) -> None:
        """Refuses every JWT of this provider's issuer that carries this `sid`."""
        revocations.revoke(options["provider"], "sid", options["sid"], self.actor)
        self.show({"sid": options["sid"], "status": "ended"})

    def disable_subject(self, **options: Any) -> None:
        """Refuses every JWT of this provider's issuer for this subject."""
        revocations.revoke(options["provider"], "sub", options["subject"], self.actor)
        self.show({"subject": options["subject"], "status": "disabled"})

    def enable_subject(self, **options: Any) -> None:
        """Undoes disable-subject."""
        revocations.lift(options["provider"], "sub", options["subject"], self.actor)
        self.show({"subject": options["subject"], "status": "enabled"})


def _expiry(text: str) -> datetime:
    try:
        if period := re.fullmatch(r"([0-9]+)([smhdw])", text):
            return timezone.now() + timedelta(**{_UNITS[period[2]]: int(period[1])})
        moment = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise ValidationFailed(
            "--expires takes a period such as 30d, 12h or 90s, or a date such as 2030-01-01."
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
