"""Checks caller-written SQL against the allow-list, and gathers the names that only the database can judge."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from postgast import pg_query_pb2 as pb
from postgast import unwrap_node

from tools.connectors.postgres.connection.failures import SqlRefused
from tools.connectors.postgres.query import allowed
from tools.connectors.postgres.query.grammar import parse_one

# A schema, if one was written, and a name.
Name = tuple[str | None, str]
_CLOCK_LITERAL = re.compile(r"(?<![a-z])(now|today|tomorrow|yesterday)(?![a-z])", re.IGNORECASE)
# After a table's name and a dot, these stand for its whole row, and keep the row's type.
_ROW_AGGREGATES = ("array_agg", "any_value")
_NO_WRITES = "The SQL must only read. Remove the INSERT, UPDATE, DELETE or MERGE."
_ADVICE = {
    **dict.fromkeys(("InsertStmt", "UpdateStmt", "DeleteStmt", "MergeStmt"), _NO_WRITES),
    "IntoClause": "SELECT INTO makes a table. Remove INTO.",
    "LockingClause": "The SQL must not lock rows. Remove FOR UPDATE or FOR SHARE.",
    "ParamRef": "The SQL has no parameters. Write each value as a literal.",
    "RangeTableSample": "TABLESAMPLE is not allowed. Use ORDER BY random() with a LIMIT.",
}


@dataclass(slots=True)
class CheckedQuery:
    sql: str
    is_volatile: bool = False
    relations: set[Name] = field(default_factory=set)
    types: set[Name] = field(default_factory=set)
    # Those written without `pg_catalog.`, which the search path could resolve to something else.
    functions: set[str] = field(default_factory=set)
    operators: set[str] = field(default_factory=set)
    # `a.b` calls the function b(a) when `a` has no such column. Each is (a, b); `a` is None for an expression.
    fields: set[tuple[str | None, str]] = field(default_factory=set)
    # The names of functions in FROM, which may stand for a single value rather than a row.
    scalars: set[str | None] = field(default_factory=lambda: {None})
    # Each relation with a name that stands for its rows: its own, its alias, or the alias of a join.
    aliases: set[tuple[Name, str]] = field(default_factory=set)
    # Names that could mean a whole row, as in `t` and `t.*`.
    row_names: set[str] = field(default_factory=set)
    # Relations whose columns are taken without being named, by `*` or by a list of aliases.
    expanded: set[Name] = field(default_factory=set)

    def takes_whole(self, relation: Name) -> bool:
        return relation in self.expanded or any((relation, name) in self.aliases for name in self.row_names)


def check_query(sql: str) -> CheckedQuery:
    parsed = parse_one(sql)
    if not isinstance(parsed.tree, pb.SelectStmt):
        raise SqlRefused("The SQL must be one SELECT, which may begin with WITH.")
    query = CheckedQuery(parsed.sql)
    _visit(parsed.tree, frozenset(), query)
    return query


def names_a_moving_time(text: str) -> bool:
    """Whether the text, if PostgreSQL read it as a date or a time, could depend on the clock."""
    return bool(_CLOCK_LITERAL.search(text))


def _visit(node: Any, ctes: frozenset[str], query: CheckedQuery) -> None:
    kind = type(node).__name__
    if kind != "Node" and kind not in allowed.NODES:
        raise SqlRefused(_ADVICE.get(kind, f"The SQL uses a construct that is not allowed ({kind}). Remove it."))
    if kind.startswith("Json"):
        query.functions |= allowed.JSON_SYNTAX
    if isinstance(node, pb.SelectStmt):
        definitions = [each.common_table_expr for each in node.with_clause.ctes]
        if node.with_clause.recursive:
            ctes |= {each.ctename for each in definitions}
        # Without RECURSIVE, a CTE sees only the earlier ones: its own name there is a table's.
        for each in definitions:
            _visit(each, ctes, query)
            ctes |= {each.ctename}
    _note(node, ctes, query)
    _note_rows(node, ctes, query)
    for child in _children(node):
        _visit(child, ctes, query)


def _children(node: Any) -> Iterator[Any]:
    for descriptor, value in node.ListFields():
        if descriptor.message_type is not None and not isinstance(value, pb.WithClause):
            yield from value if descriptor.is_repeated else [value]


def _note(node: Any, ctes: frozenset[str], query: CheckedQuery) -> None:
    match node:
        case pb.RangeVar():
            query.relations.update(_relations(node, ctes))
        case pb.TypeName():
            query.types.add(_name(node.names))
        case pb.FuncCall():
            _note_function(node, query)
        case pb.A_Expr() if "BETWEEN" in pb.A_Expr_Kind.Name(node.kind):
            query.operators |= {"<", "<=", ">", ">="}
        case pb.A_Expr():
            _note_operator(node.name, query)
        case pb.SortBy() if node.use_op:
            _note_operator(node.use_op, query)
        case pb.SubLink() if node.oper_name:
            _note_operator(node.oper_name, query)
        case pb.SubLink() | pb.CaseExpr() | pb.JoinExpr() | pb.CTECycleClause() if _compares_implicitly(node):
            query.operators |= {"=", "<>"}
        case pb.ColumnRef() if len(node.fields) > 1 and node.fields[-1].HasField("string"):
            query.fields.add(_name(node.fields))
        case pb.A_Indirection():
            query.fields |= {(None, step.string.sval) for step in node.indirection if step.HasField("string")}
        case pb.RangeFunction() if not node.coldeflist:
            query.scalars.add(node.alias.aliasname or _default_alias(node))
        case pb.SQLValueFunction():
            query.is_volatile |= bool(re.search("DATE|TIME", pb.SQLValueFunctionOp.Name(node.op)))
        case pb.A_Const():
            query.is_volatile |= names_a_moving_time(node.sval.sval)


def _note_rows(node: Any, ctes: frozenset[str], query: CheckedQuery) -> None:
    match node:
        case pb.RangeVar() | pb.JoinExpr():
            alias = node.alias.aliasname or getattr(node, "relname", None)
            for relation in _relations(node, ctes) if alias else ():
                query.aliases.add((relation, str(alias)))
                if node.alias.colnames:
                    query.expanded.add(relation)
        case pb.SelectStmt() if any(_is_star(target.res_target.val) for target in node.target_list):
            query.expanded.update(relation for item in node.from_clause for relation in _relations(item, ctes))
        case pb.ColumnRef():
            owner, name = _name(node.fields)
            if owner is None or node.fields[-1].HasField("a_star") or name in _ROW_AGGREGATES:
                query.row_names.add(owner or name)


def _is_star(value: pb.Node) -> bool:
    return bool(value.column_ref.fields) and value.column_ref.fields[0].HasField("a_star")


def _relations(item: Any, ctes: frozenset[str]) -> Iterator[Name]:
    """Those that an item of FROM names or joins."""
    match unwrap_node(item):
        case pb.RangeVar() as table if table.schemaname or table.relname not in ctes:
            yield table.schemaname or None, table.relname
        case pb.JoinExpr() as join:
            yield from _relations(join.larg, ctes)
            yield from _relations(join.rarg, ctes)


def _note_function(call: pb.FuncCall, query: CheckedQuery) -> None:
    schema, name = _name(call.funcname)
    if schema not in (None, "pg_catalog") or name not in allowed.FUNCTIONS:
        raise SqlRefused(
            f"The function {written((schema, name))} is not allowed. "
            "Use PostgreSQL's built-in aggregate, window, math, text, date, array and JSON functions."
        )
    if schema is None:
        query.functions.add(name)
    query.is_volatile |= name in allowed.VOLATILE_FUNCTIONS or (name == "age" and len(call.args) == 1)


def _note_operator(parts: Iterable[pb.Node], query: CheckedQuery) -> None:
    schema, name = _name(parts)
    if schema is None:
        query.operators.add(name)
    elif schema != "pg_catalog":
        raise SqlRefused(f"The operator {written((schema, name))} is not allowed. Use a built-in operator.")


def _compares_implicitly(node: Any) -> bool:
    match node:
        case pb.SubLink():
            return bool(node.HasField("testexpr"))
        case pb.CaseExpr():
            return bool(node.HasField("arg"))
        case pb.JoinExpr():
            return node.is_natural or bool(node.using_clause)
    return True


def _default_alias(source: pb.RangeFunction) -> str:
    first = source.functions[0].list.items[0]
    if not first.HasField("func_call"):
        raise SqlRefused("An expression in FROM needs an alias. Add AS and a name.")
    return _name(first.func_call.funcname)[1]


def _name(parts: Iterable[pb.Node]) -> Name:
    *qualifiers, name = (part.string.sval for part in parts)
    return qualifiers[-1] if qualifiers else None, name


def written(name: Iterable[str | None]) -> str:
    return ".".join(filter(None, name))
