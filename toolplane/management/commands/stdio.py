import os
import signal
import sys
from argparse import ArgumentParser
from typing import Any

from toolplane.management.base import GatewayCommand
from toolplane.mcp.stdio import StdioServer
from tools.errors import AuthenticationFailed
from tools.identity.logins import login_for


class Command(GatewayCommand):
    help = "Serves MCP over standard input and output, as the token in TOOLPLANE_TOKEN."
    serves = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        view = parser.add_mutually_exclusive_group()
        view.add_argument("--module", help="Only this module's tools")
        view.add_argument("--search", action="store_true", help="Only search_tools, describe_tool and call_tool")

    def run(self, **options: Any) -> None:
        token = os.environ.get("TOOLPLANE_TOKEN", "").strip()
        if not token:
            raise AuthenticationFailed("TOOLPLANE_TOKEN is not set.", "Make one with `toolplane token create`.")
        runtime = self.runtime
        login = login_for(token, runtime.verifier)
        # A client shows a failure to start, but may hide an error in a reply.
        runtime.portal.run(runtime.pipeline.sign_in(login, runtime.trail.begin("stdio", "message"))).check_scope("mcp")
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        StdioServer(runtime, login, sys.stdout.buffer, options["module"], options["search"]).serve(sys.stdin.buffer)
