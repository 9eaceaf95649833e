from django.apps import AppConfig
from django.core import checks


class ToolPlaneConfig(AppConfig):
    name = "toolplane"

    def ready(self) -> None:
        from toolplane.checks import check_settings

        checks.register(check_settings, "toolplane")
