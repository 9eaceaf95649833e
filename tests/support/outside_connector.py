"""A connector as another package would ship it, under the entry point `greeter = outside_connector:Greeter`."""

from tools.connectors.base import Connector, Finding, SourceClient, SourceResult
from tools.manifests.kinds import Count, Execution, SourceSpec


class GreeterSource(SourceSpec, frozen=True, kw_only=True):
    greeting_word: str


class GreeterExecution(Execution, frozen=True):
    times: Count = 1

    def writes(self, said_to_read):
        return False


class Greeter(Connector):
    source_shape, execution_shape = GreeterSource, GreeterExecution

    def open(self, source):
        return GreeterClient()


class GreeterClient(SourceClient):
    async def run(self, call):
        word = GreeterSource.of(call.target.source).greeting_word
        return SourceResult([f"{word}, {call.arguments['name']}"] * GreeterExecution.of(call.target.tool).times)

    async def inspect(self, name, source, context):
        return [Finding("ok", "connection", "It needs none.")]
