"""How large a block the pool cuts from the arena when nothing idle fits."""

from explorer.mindspore.settings import DEFAULT_BLOCK_SIZE, PoolModes
from explorer.units import GiB, MiB, round_up

_TASK_SINK_UNIT = 8 * MiB


def units(modes: PoolModes, free: int, recycle: bool) -> tuple[int, int]:
    """The units of the common and the persistent pool, with `free` bytes left in the arena."""
    if recycle:
        return GiB, GiB
    if modes.block_size != DEFAULT_BLOCK_SIZE:
        return min(modes.block_size, free - GiB if free > GiB else free), GiB
    return (_TASK_SINK_UNIT, _TASK_SINK_UNIT) if modes.task_sink else (GiB, GiB)


def block_size(modes: PoolModes, unit: int, size: int, free: int, recycle: bool) -> int:
    if modes.exact_growth and not recycle:
        return size
    if modes.task_sink:
        return min(round_up(size, unit), free)
    while unit < size:
        unit *= 2
    return min(unit, free)
