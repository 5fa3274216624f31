"""What the memory actor is asked about: tensors, SOMAS plans and the step that they belong to."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from explorer.acl import Block
from explorer.errors import SimulatedError


@dataclass(eq=False, slots=True)
class DeviceTensor:
    """A tensor's memory. A count of None is unlimited; with neither count it is never freed."""

    owner: str
    size: int
    original_count: int | None = None  # the static count, to which `count` returns at each free
    dynamic_count: int | None = None
    unused: bool = False
    persistent: bool = False
    recycle: bool = False
    held_by_value_node: bool = False
    block: Block | None = None
    from_pool: bool = False
    deleter: Callable[[Block], None] | None = None
    count: int | None = field(init=False)

    def __post_init__(self) -> None:
        self.count = self.original_count


class ContinuousGroup(NamedTuple):
    tensors: list[DeviceTensor]
    sizes: list[int]
    stream: int = 0


class SomasOutput(NamedTuple):
    tensor: DeviceTensor
    offset: int
    size: int  # as the plan aligned it


@dataclass(eq=False)
class SomasInfo:
    """A graph's plan, and the memory that it holds: the whole block, or the merged blocks."""

    owner: str
    graph_id: int
    whole_size: int
    merged_sizes: dict[int, int]  # by offset
    outputs: list[SomasOutput]
    whole: Block | None = None
    merged: dict[int, Block] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.merged_offsets = sorted(self.merged_sizes)

    def locate(self, offset: int) -> tuple[Block, int]:
        """The block that holds a planned offset, and the address."""
        if self.whole:
            block, start = self.whole, 0
        else:
            start = self.merged_offsets[bisect_right(self.merged_offsets, offset) - 1]
            block = self.merged[start]
        assert block.address is not None
        return block, block.address + offset - start


@dataclass(slots=True)
class StepContext:
    """One run of a graph. It keeps its first error."""

    number: int
    error: SimulatedError | None = None

    def fail(self, error: SimulatedError) -> None:
        self.error = self.error or error

    def check(self) -> None:
        if self.error:
            raise self.error


class Requester(NamedTuple):
    """An actor that asks for memory. `on_allocated` is its OnMemoryAllocFinish."""

    name: str
    step: StepContext
    on_allocated: Callable[[], None] | None = None
