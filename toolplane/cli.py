"""`toolplane`, `bridgectl` and `manage.py`."""

import os
import sys
from io import TextIOWrapper
from typing import cast

from toolplane import __version__
from toolplane.config.environment import BadSetting

_REMOTE_FLAGS = ("--token", "--context", "-c", "--server")
_REMOTE_VARIABLES = ("BRIDGE_SERVER", "BRIDGE_CONTEXT", "BRIDGE_MCP_SERVER")


def main() -> None:
    # What `export` and `import` print is read back as UTF-8, whatever the locale.
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    program, *arguments = sys.argv
    if arguments in (["--version"], ["version"]):
        print(f"ToolPlane {__version__}")
        return
    # `bridgectl -o json tool get`: Django wants the command's name first.
    if arguments[:1] in (["-o"], ["--output"]):
        arguments = arguments[2:] + arguments[:2]
    remote = [word.partition("=")[0] for word in arguments if word.partition("=")[0] in _REMOTE_FLAGS]
    remote += [name for name in _REMOTE_VARIABLES if os.environ.get(name)]
    if remote and arguments[:1] != ["shell"]:
        sys.exit(
            f"Error: {remote[0]} is not supported. Commands act on the configured control database; to manage a "
            "remote gateway, use its HTTP routes (/apis/erpbridge.io/v1/..., /api/cache/..., /api/auth/tokens)."
        )
    if arguments[:1] == ["demo"]:
        from toolplane.demo.environment import isolate

        isolate(os.environ)

    os.environ["DJANGO_SETTINGS_MODULE"] = "toolplane.settings"
    from toolplane.management.utility import Utility

    try:
        Utility([program, *arguments]).execute()
    except BadSetting as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader has what it wanted, as with `| head`. Python would otherwise complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
