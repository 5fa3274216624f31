"""Typed access to a snapshot's containers. No message prints a value, which could be a cycle."""

from typing import Any

from explorer.errors import InputError, LimitError
from explorer.units import MAX_SIZE

MAX_ADDRESS = 2**62
MAX_ENTRIES = 10_000_000

Record = dict[Any, Any]


def record(value: object) -> Record:
    if type(value) is not dict:
        raise InputError(f"expected a dictionary, not {type(value).__name__}")
    return value


def items(source: Record, key: str) -> list[Any]:
    """The list under `key`; empty if there is none."""
    value = source.get(key)
    if value is not None and type(value) is not list:
        raise InputError(f"{key!r} is not a list")
    return value or []


def number(source: Record, key: str, most: int = MAX_SIZE, default: int | None = None) -> int:
    value = source.get(key, default)
    if type(value) is int and 0 <= value <= most:
        return value
    if key not in source:
        raise InputError(f"{key!r} is missing")
    if type(value) is not int or value < 0:
        raise InputError(f"{key!r} is not a whole number of 0 or more")
    raise LimitError(f"{key!r} is above the limit of {most:,}")


def text(source: Record, key: str) -> str:
    value = source.get(key, "")
    if type(value) is not str:
        raise InputError(f"{key!r} is not text")
    return value


def stream_of(source: Record) -> int:
    """A stream's handle, which is a pointer and may have been written as a signed number."""
    value = source.get("stream", 0)
    if type(value) is not int:
        raise InputError("'stream' is not a whole number")
    return value


def block_figures(entry: Record) -> tuple[int, int, int, int]:
    """An entry's address, block size, request and stream. Only our exports have a block size."""
    address, size = entry.get("addr"), entry.get("block_size", 0)
    requested, stream = entry.get("size"), entry.get("stream", 0)
    if (
        (type(address) is int and 0 <= address <= MAX_ADDRESS)
        and (type(size) is int and 0 <= size <= MAX_SIZE)
        and (type(requested) is int and 0 <= requested <= MAX_SIZE)
        and type(stream) is int
    ):
        return address, size, requested, stream
    # The same checks, more slowly, to name the field that is wrong.
    return (
        number(entry, "addr", MAX_ADDRESS),
        number(entry, "block_size", default=0),
        number(entry, "size"),
        stream_of(entry),
    )


class PrivatePools:
    """Numbers the pool ids of a file. The common pools, (0, 0), are 0."""

    def __init__(self) -> None:
        self._numbers = {(0, 0): 0}

    def number(self, pool_id: object) -> int:
        if pool_id is None:
            return 0
        if isinstance(pool_id, tuple | list) and len(pool_id) == 2:
            first, second = pool_id
            if type(first) is int and type(second) is int:
                return self._numbers.setdefault((first, second), len(self._numbers))
        raise InputError("a pool id is not a pair of whole numbers")
