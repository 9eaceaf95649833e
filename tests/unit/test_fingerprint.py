import hmac
from decimal import Decimal

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachegov.keys.fingerprint import Boundary, Fingerprinter, Label
from cachegov.keys.scopes import subject_of
from tools.access.context import ExecutionContext
from tools.identity.callers import Caller, resolve_attributes
from tools.values import jsonvalue

SECRET = hmac.new(b"s" * 32, digestmod="sha256")
text = st.text(alphabet='ab,:"\\\n', max_size=3)
boundaries = st.builds(Boundary, *[text] * len(Boundary.__struct_fields__))
scalars = (
    st.none() | st.booleans() | st.integers() | st.decimals(allow_nan=False, allow_infinity=False) | st.text(max_size=4)
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3), max_leaves=8
)


def key(boundary, arguments=None, secret=SECRET):
    return Fingerprinter(secret, boundary)(jsonvalue.canonical(arguments)).key


def reversed_members(value):
    if isinstance(value, dict):
        return {name: reversed_members(value[name]) for name in reversed(value)}
    return [reversed_members(item) for item in value] if isinstance(value, list) else value


@given(boundaries)
def test_every_part_of_the_boundary_is_in_the_key(boundary):
    changed = [
        msgspec.structs.replace(boundary, **{part: getattr(boundary, part) + "x"})
        for part in Boundary.__struct_fields__
    ]
    assert len({key(each) for each in [boundary, *changed]}) == len(changed) + 1


@given(boundaries, text, text)
def test_text_cannot_move_from_one_part_to_the_next(boundary, left, right):
    one = msgspec.structs.replace(boundary, tenant=left + "a", environment=right)
    assert key(one) != key(msgspec.structs.replace(boundary, tenant=left, environment="a" + right))


@given(boundaries, values, values)
def test_keys_are_equal_only_for_equal_arguments_in_any_member_order(boundary, one, other):
    assert key(boundary, one) == key(boundary, reversed_members(one))
    assert one == other or key(boundary, one) != key(boundary, other)
    assert key(boundary, one) != key(boundary, one, secret=hmac.new(b"t" * 32, digestmod="sha256"))


@given(values)
def test_json_survives_a_round_trip_with_every_digit(value):
    assert jsonvalue.decode(jsonvalue.encode(value)) == value


@given(st.binary(max_size=40) | st.text(alphabet='[]{}":,1e.-\\u', max_size=40).map(str.encode))
def test_any_bytes_are_json_or_refused_as_such(data):
    try:
        value = jsonvalue.decode(data)
    except jsonvalue.InvalidJson as error:
        assert str(error).startswith(("is ", "holds "))
    else:
        assert jsonvalue.decode(jsonvalue.canonical(value)) == value


def depth_of(value):
    inside = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth_of, inside), default=0) if isinstance(value, dict | list) else 0


bracketed = st.text(alphabet='[]{}"\\a', max_size=6)


@given(st.recursive(bracketed, lambda inner: st.lists(inner) | st.dictionaries(bracketed, inner)))
def test_json_is_refused_for_its_depth_alone_whatever_its_strings_hold(value):
    encoded = jsonvalue.encode([value])
    assert jsonvalue.decode(encoded, depth_of(value) + 1) == [value]
    with pytest.raises(jsonvalue.InvalidJson, match="nested"):
        jsonvalue.decode(encoded, depth_of(value))


def test_a_name_starts_with_its_label():
    boundary = Boundary(*Boundary.__struct_fields__)
    assert Label.of(Fingerprinter(SECRET, boundary)(b"{}").name)[:4] == ("module", "tool", "version", "tenant")


def test_every_field_of_the_execution_context_is_encoded():
    assert list(jsonvalue.decode(jsonvalue.encode(ExecutionContext("")))) == list(ExecutionContext.__struct_fields__)


names = st.sampled_from(["a", "b", "a,b", "role:a", '["a"]'])
callers = st.tuples(names, st.none() | names, st.sets(names, max_size=2).map(lambda groups: tuple(sorted(groups))))


@given(st.sampled_from(["role", "group", "principal"]), callers, callers)
def test_two_callers_have_one_subject_only_if_the_scope_says_they_share(scope, one, other):
    def subject(principal, role, groups):
        return subject_of(
            scope, Caller(principal, "t", "production", (), groups, {}, {}, frozenset(), "", "", ""), role
        )

    def who(principal, role, groups):
        shared = {"role": role, "group": groups, "principal": None}[scope]
        return ("shared", shared) if shared else ("alone", principal)

    assert (subject(*one) == subject(*other)) == (who(*one) == who(*other))


@given(
    st.lists(st.dictionaries(st.just("k"), st.lists(st.sampled_from(["a", "1", 1, True, Decimal("1.0")]))), max_size=3)
)
def test_a_united_list_does_not_depend_on_the_order_of_groups(groups):
    one, other = (jsonvalue.encode(resolve_attributes({}, each, {})) for each in (groups, groups[::-1]))
    assert one == other
