"""Text that uses the counters of the repeats around it: `out$i`, `out$(i - 128)`, `in$(i % 2)`."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from typing import NamedTuple

from explorer.errors import InputError, unknown_name

_MARK = re.compile(r"(\$\$|\$[A-Za-z]+|\$\([^)]*\)?)")
_SUM = re.compile(r"\$\(?([a-z]+)([+-]\d{1,9})?(?:%([1-9]\d{0,8}))?\)?")


class _Use(NamedTuple):
    counter: str
    offset: int
    modulus: int


class Template:
    """Outside a repeat, `$` is an ordinary character."""

    def __init__(self, text: str, counters: Mapping[str, range]) -> None:
        self._parts: list[str | _Use] = []
        for index, part in enumerate(_MARK.split(text) if counters else [text]):
            is_text = index % 2 == 0
            self._parts.append(part if is_text else "$" if part == "$$" else _use(part, counters))
        self._ranges = {x.counter: counters[x.counter] for x in self._parts if isinstance(x, _Use)}
        self.varies = bool(self._ranges)
        self.count = prod(map(len, self._ranges.values()))
        # What all of its names share: "out" for `out$i`.
        self.label = "".join(part for part in self._parts if isinstance(part, str))
        if self.varies:
            self.label = " ".join(self.label.split()).strip("_-. ")

    def fill(self, counters: Mapping[str, int]) -> str:
        text = ""
        for part in self._parts:
            if isinstance(part, str):
                text += part
            else:
                number = counters[part.counter] + part.offset
                text += str(number % part.modulus if part.modulus else number)
        return text

    def every(self) -> Iterator[str]:
        """Each text that it will stand for."""
        for numbers in product(*self._ranges.values()):
            yield self.fill(dict(zip(self._ranges, numbers, strict=True)))


def _use(written: str, counters: Mapping[str, range]) -> _Use:
    match = _SUM.fullmatch("".join(written.lower().split()))
    if not match or written.count("(") != written.count(")"):
        raise InputError(f"cannot read {written!r}; write $i, $(i - 1), $(i % 2), or $$ for a $")
    if match[1] not in counters:
        raise unknown_name("counter", match[1], counters)
    return _Use(match[1], int(match[2] or 0), int(match[3] or 0))
