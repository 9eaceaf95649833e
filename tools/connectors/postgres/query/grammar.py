"""PostgreSQL's own scanner and parser, behind the limits that keep them safe."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import postgast
from google.protobuf.message import DecodeError
from postgast import pg_query_pb2 as pb

from tools.connectors.postgres.connection.failures import SqlRefused

MAX_SQL_BYTES = 100_000
# The parser's C code recurses over its tree with no check, and a long enough `1+1+...` ends the process.
# Leaves cannot deepen a tree, so the number of other tokens bounds its depth.
MAX_STRUCTURE_TOKENS = 2000
_LEAVES = {pb.IDENT, pb.ICONST, pb.FCONST, pb.SCONST, pb.PARAM, pb.ASCII_41, pb.ASCII_44, pb.ASCII_46, pb.ASCII_93}
_COMMENTS = (pb.SQL_COMMENT, pb.C_COMMENT)


class Parsed(NamedTuple):
    # Without semicolons around it, so that it can stand inside parentheses. It may end in a line comment.
    sql: str
    tree: Any


def tokens_of(sql: str) -> Sequence[pb.ScanToken]:
    """All but comments. Their places count bytes of UTF-8."""
    if "\0" in sql:
        raise SqlRefused("The SQL holds a NUL character. Remove it.")
    if len(sql.encode()) > MAX_SQL_BYTES:
        raise SqlRefused(f"The SQL is longer than {MAX_SQL_BYTES} bytes. Shorten it.")
    try:
        return [token for token in postgast.scan(sql).tokens if token.token not in _COMMENTS]
    except (postgast.PgQueryError, UnicodeDecodeError) as error:
        raise _syntax_error(error) from None


def parse_one(sql: str) -> Parsed:
    tokens = tokens_of(sql)
    if sum(token.token not in _LEAVES for token in tokens) > MAX_STRUCTURE_TOKENS:
        raise SqlRefused(f"The SQL has more than {MAX_STRUCTURE_TOKENS} keywords, operators and brackets. Simplify it.")
    try:
        statements = postgast.parse(sql).stmts
    except (postgast.PgQueryError, UnicodeDecodeError) as error:
        raise _syntax_error(error) from None
    except DecodeError:
        raise SqlRefused(
            "The SQL is nested too deeply. Move parts into CTEs, or shorten chains of operators."
        ) from None
    if len(statements) != 1:
        raise SqlRefused(f"The SQL must be exactly one statement, and it has {len(statements)}.")
    first = next(token for token in tokens if token.token != pb.ASCII_59)
    end = next((token.start for token in tokens if token.token == pb.ASCII_59 and token.start > first.start), None)
    return Parsed(sql.encode()[first.start : end].decode(), postgast.unwrap_node(statements[0].stmt))


def _syntax_error(error: Exception) -> SqlRefused:
    return SqlRefused(f"The SQL cannot be parsed: {str(error)[:300]}.")
