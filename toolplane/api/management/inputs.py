"""What the serializers of query strings and bodies are made of. They refuse where DRF's own would guess."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, get_args

import msgspec
from django.http import QueryDict
from rest_framework import serializers

from tools.catalog.discovery import PAGE_SIZE
from tools.errors import ValidationFailed
from tools.manifests.kinds import Label, Name


class Input(serializers.Serializer[Any]):
    """A misspelt name is refused: ignoring `tenant` would widen a flush, and ignoring `roles` a token."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            for name in data:
                if name not in self.fields:
                    raise self.refusal(name)
        return super().to_internal_value(data)

    def refusal(self, name: str) -> ValidationFailed:
        return ValidationFailed(
            f"{name[:100]}: is repeated or unknown.", f"This route takes: {', '.join(self.fields) or 'nothing'}."
        )


class Query(Input):
    @classmethod
    def read(cls, parameters: QueryDict) -> dict[str, Any]:
        # A plain dictionary, since DRF would take an empty value in a QueryDict to be an absent one.
        serializer = cls(data=parameters.dict())
        for name, values in parameters.lists():
            if len(values) > 1:
                raise serializer.refusal(name)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)


class Text(serializers.CharField):
    """Taken exactly as it was sent."""

    # The msgspec type that it must fit.
    form: Any = str
    default_error_messages = {"required": "is required.", "blank": "is required.", "null": "must be text."}

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(trim_whitespace=False, **kwargs)
        # What a name with a control character means is for the code that looks it up.
        self.validators = []

    def to_internal_value(self, data: Any) -> str:
        try:
            return str(msgspec.convert(data, self.form))
        except msgspec.ValidationError:
            wanted = "text" if self.form is str else f"text of {get_args(self.form)[1].description}"
            raise serializers.ValidationError(f"must be {wanted}.") from None


class NameText(Text):
    form = Name


class LabelText(Text):
    form = Label


class Flag(serializers.BooleanField):
    def to_internal_value(self, data: Any) -> bool:
        if data not in ("true", "false"):
            raise serializers.ValidationError("must be true or false.")
        return bool(data == "true")


class Time(serializers.DateTimeField):
    def to_internal_value(self, value: Any) -> datetime:
        try:
            time: datetime = msgspec.convert(value, Annotated[datetime, msgspec.Meta(tz=True)])
        except msgspec.ValidationError:
            raise serializers.ValidationError("must be a time with its zone, such as 2027-01-02T15:04:05Z.") from None
        return time


def optional_text(help_text: str | None = None) -> Text:
    return Text(required=False, allow_blank=True, help_text=help_text)


def page_limit(default: int) -> serializers.IntegerField:
    faults = ("invalid", "min_value", "max_value", "max_string_length")
    messages: dict[str, Any] = dict.fromkeys(faults, f"must be a number from 1 to {PAGE_SIZE}.")
    return serializers.IntegerField(min_value=1, max_value=PAGE_SIZE, default=default, error_messages=messages)
