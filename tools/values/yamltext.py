"""YAML output that reads back as the same values."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import yaml


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_FLOAT = "tag:yaml.org,2002:float"
_Dumper.add_representer(Decimal, lambda dumper, value: dumper.represent_scalar(_FLOAT, str(value)))
_Dumper.add_multi_representer(dict, lambda dumper, value: dumper.represent_dict(value))
# YAML 1.1 takes `1e3` for text, and would leave that string unquoted; our reader takes it for a number.
_Dumper.add_implicit_resolver(_FLOAT, re.compile(r"-?[0-9]+(\.[0-9]+)?[eE][-+]?[0-9]+$"), list("-0123456789"))


def dump(value: Any) -> str:
    return dump_all([value])


def dump_all(values: Iterable[Any]) -> str:
    return yaml.dump_all(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)
