"""SQL that an operator declared: one statement, whose `:name`s become bound parameters."""

import re
from dataclasses import dataclass
from functools import lru_cache

import postgast
from postgast import pg_query_pb2 as pb

from tools.connectors.postgres.connection.failures import SqlRefused
from tools.connectors.postgres.query.grammar import parse_one, tokens_of

_NAME = re.compile(rb"[^\W\d]\w*")
_OPERAND_ENDS = {pb.IDENT, pb.ICONST, pb.FCONST, pb.SCONST, pb.ASCII_41, pb.ASCII_93, pb.END_P, pb.NULL_P}
_CHANGES = (pb.InsertStmt, pb.UpdateStmt, pb.DeleteStmt, pb.MergeStmt)
_WRITES = (*_CHANGES, pb.SelectStmt, pb.CallStmt, pb.TruncateStmt, pb.RefreshMatViewStmt)


@dataclass(frozen=True, slots=True)
class Slot:
    name: str
    # `:name IS NULL` tells the server no type, so it gets a parameter of its own, as text.
    is_null_test: bool = False


@dataclass(frozen=True, slots=True)
class Declared:
    sql: str
    # What $1, $2, ... stand for.
    slots: tuple[Slot, ...] = ()


@lru_cache(maxsize=4096)
def declare(sql: str, *, writes: bool) -> Declared:
    numbered = number_parameters(sql)
    parsed = parse_one(numbered.sql)
    parts = [node for _, node in postgast.walk(parsed.tree)]
    if writes and not isinstance(parsed.tree, _WRITES):
        raise SqlRefused("The SQL must be an INSERT, UPDATE, DELETE, MERGE, CALL, SELECT, TRUNCATE or REFRESH.")
    if any(isinstance(node, pb.IntoClause) for node in parts):
        raise SqlRefused("The SQL must not use SELECT INTO.")
    changes = any(isinstance(node, (*_CHANGES, pb.LockingClause)) for node in parts)
    if not writes and (changes or not isinstance(parsed.tree, pb.SelectStmt)):
        raise SqlRefused("The SQL must be a SELECT that neither writes nor locks. Otherwise, set mode to write.")
    return Declared(parsed.sql, numbered.slots)


def number_parameters(sql: str) -> Declared:
    text, tokens = sql.encode(), tokens_of(sql)
    pieces: list[bytes] = []
    numbers: dict[Slot, int] = {}
    brackets: list[int] = []
    copied = 0
    for index, token in enumerate(tokens):
        if token.token == pb.PARAM:
            raise SqlRefused("The SQL must name its parameters, as :name, and not number them.")
        if token.token in (pb.ASCII_40, pb.ASCII_91):
            brackets.append(token.token)
        elif token.token in (pb.ASCII_41, pb.ASCII_93):
            del brackets[-1:]
        elif token.token == pb.ASCII_58 and index + 1 < len(tokens):
            name = text[token.end : tokens[index + 1].end]
            after_operand = tokens[index - 1].end == copied or _ends_operand(tokens[index - 1])
            if _NAME.fullmatch(name) and not (brackets[-1:] == [pb.ASCII_91] and after_operand):
                slot = Slot(name.decode(), _is_null_test([each.token for each in tokens[index + 2 : index + 5]]))
                pieces += text[copied : token.start], b" $%d" % numbers.setdefault(slot, len(numbers) + 1)
                copied = tokens[index + 1].end
    return Declared(b"".join([*pieces, text[copied:]]).decode(), tuple(numbers))


def _ends_operand(token: pb.ScanToken) -> bool:
    """Within square brackets, a colon after an operand is a slice's."""
    return token.token in _OPERAND_ENDS or token.keyword_kind in (pb.UNRESERVED_KEYWORD, pb.COL_NAME_KEYWORD)


def _is_null_test(following: list[int]) -> bool:
    return following[:2] == [pb.IS, pb.NULL_P] or following == [pb.IS, pb.NOT, pb.NULL_P]
