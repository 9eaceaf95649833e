"""What all commands share: `-o`, the check for `init`, and failures as one sentence."""

import getpass
import sys
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.core.management import BaseCommand, CommandParser
from django.db import Error as DatabaseError

from toolplane.management.installation import check_initialised
from toolplane.management.terminal import Row, as_table, printable
from tools.errors import ControlUnavailable, GatewayError
from tools.manifests.documents import MAX_FILE_BYTES, Document, read_bytes, read_path
from tools.values import jsonvalue, yamltext

if TYPE_CHECKING:
    from toolplane.runtime import Runtime

# Beyond what any result or manifest may reach, with the reply around it.
MAX_SHOWN_DEPTH = 400
_FORMATS = ("table", "json", "yaml")


class GatewayCommand(BaseCommand):
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }
    needs_database = True
    serves = False
    default_format = "table"

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, allow_abbrev=False, **kwargs)
        parser.add_argument("-o", "--output", choices=_FORMATS, default=self.default_format)
        return parser

    def subcommands(self, parser: ArgumentParser) -> Callable[[Callable[..., None]], ArgumentParser]:
        """Gives a function that adds a method as a subcommand, named after it and described by its docstring."""
        group = parser.add_subparsers(required=True, metavar="COMMAND")

        def add(method: Callable[..., None]) -> ArgumentParser:
            name = method.__name__.strip("_").replace("_", "-")
            subparser: ArgumentParser = group.add_parser(name, help=method.__doc__, description=method.__doc__)
            subparser.add_argument("-o", "--output", choices=_FORMATS, default=SUPPRESS)
            subparser.set_defaults(subcommand=method)
            return subparser

        return add

    def handle(self, *args: Any, **options: Any) -> None:
        self.format = options["output"]
        try:
            if self.needs_database:
                check_initialised()
            with ExitStack() as self._lifetime:
                options.get("subcommand", self.run)(**options)
        except DatabaseError:
            self.fail(ControlUnavailable(suggestion="Check DATABASE_URL, and that the server is running."))
        except GatewayError as error:
            self.fail(error)

    @cached_property
    def runtime(self) -> "Runtime":
        """Built on first use, since most commands need only the database. It ends with the command."""
        from toolplane.runtime import running

        return self._lifetime.enter_context(running(serves=self.serves))

    def run(self, **options: Any) -> None:
        raise NotImplementedError

    def fail(self, error: GatewayError) -> None:
        hint = f" {error.suggestion}" if "suggestion" in vars(error) else ""
        self.stderr.write("\n".join(printable(line) for line in f"Error: {error.message}{hint}".split("\n")))
        sys.exit(1)

    def tell(self, line: str) -> None:
        """For the person at the terminal, apart from the data on standard output."""
        self.stderr.write(printable(line), style_func=str)

    @property
    def actor(self) -> str:
        try:
            return f"command:{getpass.getuser()}"
        except (KeyError, OSError):
            return "command"

    def read_documents(self, paths: Sequence[str]) -> list[Document]:
        return [
            document
            for path in paths
            for document in (
                read_bytes(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), "stdin") if path == "-" else read_path(Path(path))
            )
        ]

    def show(self, value: Row | Sequence[Row]) -> None:
        """Prints `value` in the chosen format."""
        encoded = jsonvalue.encode(value)
        if self.format == "json":
            self.stdout.write(jsonvalue.pretty(encoded))
            return
        plain = jsonvalue.decode(encoded, MAX_SHOWN_DEPTH)
        self.stdout.write(yamltext.dump(plain) if self.format == "yaml" else as_table(plain))

    def show_manifests(self, documents: list[dict[str, Any]]) -> None:
        """In a form that `apply` reads."""
        if self.format == "json":
            self.show(documents)
        else:
            self.stdout.write(yamltext.dump_all(documents), ending="")
