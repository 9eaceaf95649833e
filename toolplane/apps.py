from django.apps import AppConfig
from django.core import checks


class ToolPlaneConfig(AppConfig):
    name = "toolplane"
    default = True

    def ready(self) -> None:
        from toolplane.config.checks import check_settings

        checks.register(check_settings, "toolplane")


class ThemeConfig(AppConfig):
    """Unfold's templates and static files. Its own configs import its whole admin, which would slow every command."""

    name = "unfold"
