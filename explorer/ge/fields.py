"""Checks on what users give to models, operators, options and calls."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import Any, Generic, TypeVar, cast

from explorer.errors import InputError, at, unknown_name
from explorer.units import parse_count

MAX_NAME_LENGTH = 200

Given = TypeVar("Given")
Kept = TypeVar("Kept")


class Parsed(Generic[Given, Kept]):
    """A dataclass field that is given as people write it, and read as a checked value."""

    def __init__(self, parse: Callable[[Any], Kept], default: Given) -> None:
        self.parse = parse
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Kept:
        return cast(Kept, self._default if instance is None else vars(instance)[self._name])

    def __set__(self, instance: object, value: Given) -> None:
        with at(self._name):
            vars(instance)[self._name] = self.parse(value)


def parse_name(name: object) -> str:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"name: {name!r} is not a name")
    if len(name) > MAX_NAME_LENGTH or any(character < " " for character in name):
        raise InputError(f"name: it must be one line of at most {MAX_NAME_LENGTH} characters")
    return name.strip()


def parse_at_least_one(value: object, most: int) -> int:
    if not (number := parse_count(value, most)):
        raise InputError("there is at least 1")
    return number


def check_field_names(what: str, names: Iterable[str], dataclass: type) -> None:
    known = [field.name for field in fields(dataclass)]
    for name in names:
        if name not in known:
            raise unknown_name(what, name, known)


def check_callback(name: str, function: object) -> None:
    if function is not None and not callable(function):
        raise InputError(f"{name} must be a function, not {function!r}")
