"""Undoes what terminals, launchers and loggers do to a message before someone pastes it."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

# The escape character itself is often lost or spelled out by the time a colour code is pasted.
_COLOUR = re.compile(
    r"(?:\x1b|\\x1b|\\033|\\u001b|\^\[|#033|[␛\ufffd])\[[\d;]{0,30}[A-Za-z]|\[\d[\d;]{0,12}m"
)
_LINE_BREAK = re.compile(r"\r\n?|\n|\\n|<br ?/?>")
_PREFIX = re.compile(
    r"""(?:\s*(?:
        [>|│┃]                                          # quoted text, a box
      | E(?=\s\s)                                       # pytest
      | \[(?!\d+\ ?B?\]|E[A-Z]\d{4})[^\[\]]{1,100}\]:?  # [rank0]:, [worker.py:42]; not a figure
      | \([^();]{0,80}pid=[^()]{1,80}\)                 # (Worker pid=7)
      | (?:ERROR|WARNING|INFO|CRITICAL|DEBUG)\b:?
      | [A-Z_]{2,12}\(\d{1,10},[^()]{0,60}\):           # CANN's MODULE(pid,program):
      | (?:\d{4}[-/])?\d\d[-/]\d\d[-T\ ]\d\d:\d\d:\d\d(?:[.,]\d{1,9}){0,2}Z?:?
      | [\w.-]{1,60}\ +\|(?=\ .)                        # docker compose
      | (?!2070\d\d:)(?:[a-z][\w.-]{0,40}\d|\d[\d.]{0,14}):(?=\ )  # node-1:, 10.0.0.2:, 3:
    )){0,12}""",
    re.VERBOSE,
)
_WRITER = re.compile(r"(?:rank|default|pid|TP)[=: ]{0,2}\d+|^\s*[\w.-]{0,40}\d(?=:| +\|)")
_BETWEEN_DIGITS = re.compile(r"(?<=\d)\s+(?=\d)")
_IGNORED = re.compile(r"[\s│┃|*`\u200b\ufeff]+")


@dataclass(frozen=True)
class Paste:
    """A paste in lower case without prefixes or spaces, so that no line wrap can split a phrase."""

    text: str
    starts: list[int]  # where each line begins in `text`
    numbers: list[int]  # its number in the paste

    def line_at(self, position: int) -> int:
        return self.numbers[bisect_right(self.starts, position) - 1]

    def breaks_at(self, position: int) -> bool:
        return self.starts[bisect_right(self.starts, position) - 1] == position


def squash(pasted: str) -> Paste:
    # Ranks write to one terminal, so each one's lines are put back together first.
    by_writer: dict[str, list[tuple[int, str]]] = {}
    writer = ""
    for number, line in enumerate(_LINE_BREAK.split(_COLOUR.sub("", pasted)), start=1):
        prefix = _PREFIX.match(line)
        end = prefix.end() if prefix else 0
        if named := _WRITER.search(line, 0, end):
            writer = named[0]
        body = _IGNORED.sub("", _BETWEEN_DIGITS.sub(";", line[end:])).lower().replace("’", "'")
        by_writer.setdefault(writer, []).append((number, body))
    lines = [line for group in by_writer.values() for line in group]
    return Paste(
        "".join(body for _, body in lines),
        [0, *accumulate(len(body) for _, body in lines[:-1])],
        [number for number, _ in lines],
    )
