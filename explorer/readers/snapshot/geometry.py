"""What the addresses give away: each block's segment, its real size, and the padding in use."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from explorer.errors import LimitError
from explorer.readers.snapshot.history import (
    ACQUIRE,
    ALLOC,
    FORCED_RELEASE,
    FREE,
    RELEASE,
    History,
    Span,
)
from explorer.torch_npu.config import (
    LARGE_SEGMENT,
    MIN_BLOCK,
    PADDING,
    SMALL_LIMIT,
    SMALL_SEGMENT,
    Config,
)
from explorer.units import GiB, round_up

_PADDING_EVIDENCE = 50_000  # events; without padding, the first few already show it
_MAX_TOTAL = 2**62  # so that every sum over a trace fits in 64 bits


def changes(history: History) -> Iterator[tuple[int, Span, int | None]]:
    """The events, after the starting state as if it had been made in order of address."""
    start = (
        (ALLOC if span.kind == "block" else ACQUIRE, span, None)
        for span in history.start
        if span.kind != "workspace"
    )
    return chain(start, history.events)


def check_totals(histories: Iterable[History]) -> None:
    total = sum(span.size + span.requested for h in histories for _, span, _ in changes(h))
    if total > _MAX_TOTAL:
        raise LimitError("the sizes add up to more than 4 EiB")


def is_unpadded(history: History) -> bool:
    """Is some block too small, or too close to the next, to have had 32 bytes added?"""
    live: set[int] = set()
    ends: set[int] = set()  # where blocks would end that padding pushes into one more unit
    for action, span, _ in islice(changes(history), _PADDING_EVIDENCE):
        if action in (ALLOC, FREE):
            address, requested = span.address, span.requested
            end = address + round_up(requested, MIN_BLOCK)
            tight = requested and end < address + requested + PADDING
            if action == FREE:
                live.discard(address)
                if tight:
                    ends.discard(end)
            elif address in ends or (tight and (end in live or span.size == end - address)):
                return True
            else:
                live.add(address)
                if tight:
                    ends.add(end)
    return False


def place_blocks(history: History, padding: int) -> None:
    """Give each block its segment and size, and each segment its size class.

    History has only requests. A large block also takes the rest of its gap, if that is too small
    to be split off, and the gap ends at the next live block.
    """
    block_size = Config().block_size
    starts: list[int] = []
    memory: dict[int, Span] = {}
    acquired: list[Span] = []
    taken: dict[Span, list[int]] = {}  # the addresses of the live blocks in each large segment
    older = [span.address for span in history.start if span.kind == "block"]
    unplaced = len(older)
    for action, span, _ in changes(history):
        address = span.address
        if action == ALLOC:
            unplaced -= 1
            size = span.size or block_size(span.requested, padding)
            index = bisect_right(starts, address)
            home = memory[starts[index - 1]] if index else None
            if home and address < home.address + home.size:
                span.private = span.private or home.private
                home.private = span.private
                if home.small is None:
                    home.small = size <= SMALL_LIMIT
                if home.kind == "segment":
                    span.parent = home
                    if not home.small:
                        inside = taken.setdefault(home, [])
                        insort(inside, address)
                        ahead = older if unplaced >= 0 else inside
                        index, end = bisect_right(ahead, address), home.address + home.size
                        gap = (min(ahead[index], end) if index < len(ahead) else end) - address
                        if not span.size and 0 < gap - size <= SMALL_LIMIT:
                            size = gap
            span.size = size
        elif action == FREE:
            if span.parent in taken:
                inside = taken[span.parent]
                del inside[bisect_left(inside, address)]
        elif action == ACQUIRE:
            insort(starts, address)
            memory[address] = span
            acquired.append(span)
        elif action in (RELEASE, FORCED_RELEASE):
            del starts[bisect_left(starts, address)]
    _classify_unused(acquired)


def _classify_unused(memory: list[Span]) -> None:
    """Memory in which no block ever began is of its neighbour's class, or goes by its size."""
    below = None
    for span in sorted(memory, key=lambda span: span.address):
        if span.small is None:
            if span.kind == "segment":
                span.small = span.size <= SMALL_SEGMENT
            elif below and span.address - below.address - below.size < GiB:
                span.small, span.private = below.small, span.private or below.private
            else:
                span.small = span.size % LARGE_SEGMENT != 0
        below = span if span.kind == "pages" else None
