"""Checks on the plain data that settings and graphs are written in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from explorer.errors import InputError, LimitError, at, unknown_name
from explorer.units import parse_count

MAX_NAME_LENGTH = 1000

Value = TypeVar("Value")
Parser = Callable[[Any], Any]


def parse_fields(data: object, parsers: Mapping[str, Parser], what: str) -> dict[str, Any]:
    """The checked value of each key. A key left empty counts as omitted."""
    parsed = {}
    for key, value in parse_mapping(data, f"{what}s to values").items():
        if key not in parsers:
            raise unknown_name(what, key, parsers)
        if value is not None:
            with at(key):
                parsed[key] = parsers[key](value)
    return parsed


def parse_mapping(value: object, what: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{value!r} does not map {what}")
    return value


def parse_name(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise InputError(f"{value!r} is not a name; write it as text")
    if len(str(value)) > MAX_NAME_LENGTH:
        raise LimitError(f"a name is above the limit of {MAX_NAME_LENGTH:,} characters")
    return str(value).strip()


def parse_positive(value: object, most: int = 2**31) -> int:
    if (number := parse_count(value, most)) == 0:
        raise InputError("must be above zero")
    return number


def choice_of(what: str, choices: Iterable[str]) -> Callable[[object], str]:
    known = {choice.casefold(): choice for choice in choices}

    def parse(value: object) -> str:
        if (choice := known.get(str(value).strip().casefold())) is None:
            raise unknown_name(what, value, known.values())
        return choice

    return parse


def list_of(parse: Callable[[Any], Value]) -> Callable[[object], tuple[Value, ...]]:
    """Reads a list, or one item that stands for a list of itself."""

    def parse_all(value: object) -> tuple[Value, ...]:
        if isinstance(value, Sequence) and not isinstance(value, str):
            return tuple(map(parse, value))
        return (parse(value),)

    return parse_all


def named(parse: Callable[[Any], Value], what: str) -> Callable[[object], dict[str, Value]]:
    """Reads a mapping from names to values."""

    def parse_all(value: object) -> dict[str, Value]:
        parsed: dict[str, Value] = {}
        for key, item in parse_mapping(value, f"names to {what}").items():
            if (name := parse_name(key)) in parsed:
                raise InputError(f"{name!r} is given twice")
            with at(name):
                parsed[name] = parse(item)
        return parsed

    return parse_all
