"""Loads a pickle of plain data, and nothing else.

Refusing globals stops code, but a few bytes could still make the unpickler allocate gigabytes (a
length or a memo index) or hash for ever (nested tuples). So the opcodes are vetted first, the
common ones by one regular expression, which is many times faster than a loop.
"""

import pickle
import re
from typing import Any, NoReturn

from explorer.errors import InputError, LimitError


def _counted(opcode: bytes, most: int) -> bytes:
    """An opcode followed by a length byte and that many bytes."""
    return opcode + b"(?:%s)" % b"|".join(rb"\x%02x.{%d}" % (n, n) for n in range(most + 1))


_FRAME = rb"\x95.{8}"
_INTEGER = rb"(?:J....|M..|K.|%s)" % _counted(rb"\x8a", 9)
_ITEM = rb"(?:%s(?:%s)?)" % (_INTEGER, _FRAME)
# Long runs that real files are made of. They admit nothing new, but save the engine most of its
# turns. None ends on a number, which could be the first of a tuple.
_VALUE = rb"(?:j....|J....|h.|M..|K.|\x8a\x06......)"
_RUNS = (
    # An entry: its action, address, size and stream, and then whatever else it has.
    rb"\}\x94\((?:j....j....j....|h.j....h.|h.h.h.)\x8a\x06......h.(?:J....h.|M..h.|K.h.)"
    rb"(?:J....h.|K.h.|\x8a\x06......h.|)(?:%(value)s(?:j....|h.)|(?!))*+(?:%(value)su|)"
    % {b"value": _VALUE},
    rb"j....(?:j....j....(?:j....j....)?+)?+",
    rb"h.(?:h.h.|J....h.|\x8a\x06......h.|M..h.|j....j....|)(?:J....h.|\x8a\x06......h.|)",
    rb"\]\x94\(j....",
    rb"\}\x94\(h.",
)
_OPCODES = (
    rb"[\x94}\]uesa)N\x88\x89]",
    rb"\((?:%s*+t)?" % _ITEM,  # a mark; tuples hold only integers, as pool ids do
    rb"%s(?:\x85|%s(?:\x86|%s\x87))?" % (_ITEM, _ITEM, _ITEM),
    rb"q.",
    rb"G.{8}",
    _FRAME,
    _counted(rb"[\x8cC]", 255),
)
# Without (?!), early releases of Python 3.11 can end a possessive repeat inside an opcode.
_COMMON = re.compile(b"(?:%s|(?!))*+" % b"|".join((*_RUNS, *_OPCODES)), re.DOTALL)
_CODE = b"c\x93iRobPQ\x81\x82\x83\x84\x92"  # opcodes that name or call a global
_CUT_SHORT = "the file ends too early; it was cut short while being written or copied"


def load_plain(data: bytes) -> Any:
    _vet(data)
    try:
        return _Unpickler(_AllAtOnce(data)).load()
    except InputError:
        raise
    except MemoryError:
        raise LimitError("the snapshot does not fit in this machine's memory") from None
    except Exception as error:  # pickle documents no closed list of what damage raises
        raise InputError(f"the pickle is damaged ({str(error)[:80]})") from None


def _vet(data: bytes) -> None:
    if not data:
        raise InputError("the file is empty")
    if data[:1] != b"\x80":
        if re.match(rb"\(*[ci][\w.]+\n[\w.]+\n", data):
            _refuse_code()
        raise InputError("not a memory snapshot, which is a pickle of protocol 2 or later")
    position = 2
    while True:
        common = _COMMON.match(data, position)
        position = common.end() if common else position
        if position >= len(data):
            raise InputError(_CUT_SHORT)
        opcode = data[position]
        number = int.from_bytes(data[position + 1 : position + 5], "little")
        if opcode == ord("."):
            return
        if opcode in b"XB":  # long text or bytes
            position += 5 + number
        elif opcode == ord("r") and number <= position:  # a memo index
            position += 5
        elif opcode in _CODE:
            _refuse_code()
        elif opcode == 0x8C or (len(data) - position < 12 and not data.endswith(b".")):
            raise InputError(_CUT_SHORT)
        else:
            raise InputError(
                f"byte {position:,} is damaged, or holds a kind of value that no snapshot has"
            )


def _refuse_code() -> NoReturn:
    raise InputError(
        "refused: the pickle names a global (Python code), and loading it could run that code; "
        "a memory snapshot holds only plain data"
    )


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        _refuse_code()


class _AllAtOnce:
    """Gives the unpickler one buffer, so that a false frame length cannot shift what it reads."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def peek(self, _size: int = 0) -> bytes:
        data, self._data = self._data, b""
        return data

    def read(self, _size: int = 0) -> bytes:
        return b""

    readline = read
