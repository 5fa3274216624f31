"""Blocks of memory at every layer, and the ledger through which allocators record them."""

from dataclasses import dataclass, field

from explorer.engine import Engine
from explorer.trace import NULL

# The log kinds that begin and end a block's life, by layer.
_KINDS = {
    "device": ("malloc", "free"),
    "pool": ("pool_alloc", "pool_free"),
    "driver_cache": ("driver_keep", "driver_release"),
    "reservation": ("reserve", "unreserve"),
    "mapping": ("map", "unmap"),
}


@dataclass(eq=False, slots=True)
class Block:
    """A range of device memory. `id` is its row of the allocations frame."""

    id: int
    device: int
    layer: str
    address: int | None  # a physical handle has none
    size: int
    requested: int
    owner: str
    purpose: str
    stream: int | None = None
    live: bool = True
    engine: Engine | None = field(default=None, repr=False)  # tells simulations apart


@dataclass(eq=False, slots=True)
class HostBuffer:
    """Pinned host memory. `block` is the device memory behind it, on chips that share theirs."""

    size: int
    block: Block | None = None
    live: bool = True
    engine: Engine | None = field(default=None, repr=False)


class Ledger:
    """Puts the life of a block into the log and the allocations frame."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._table = engine.recorder["allocations"]
        self._log = engine.recorder["log"]
        self._end_cell = self._table.offsets["last_step"]

    def open(
        self,
        device: int,
        layer: str,
        allocator: str,
        *,
        address: int | None,
        size: int,
        requested: int,
        owner: str,
        purpose: str,
        parent: Block | None = None,
        stream: int | None = None,
        backs: str = "",
    ) -> Block:
        """Record a new block. `backs` names the allocator that will carve it up, if one will."""
        engine, table, symbols = self._engine, self._table, self._engine.symbols
        row = table.rows
        block = Block(
            row, device, layer, address, size, requested, owner, purpose, stream, True, engine
        )
        packed = table.pack(
            device,
            symbols[layer],
            symbols[allocator],
            symbols[backs],
            NULL if parent is None else parent.id,
            NULL if address is None else address,
            requested,
            size,
            symbols[owner],
            symbols[purpose],
            NULL if stream is None else stream,
            self._write(_KINDS[layer][0], block),
            NULL,
        )
        table.rows = row + 1
        table.cells.frombytes(packed)
        return block

    def close(self, block: Block) -> None:
        block.live = False
        step = self._write(_KINDS[block.layer][1], block)
        self._table.cells[block.id * self._table.width + self._end_cell] = step

    def _write(self, kind: str, block: Block) -> int:
        """`engine.log`, spelled out because a replay comes here a million times."""
        engine, log = self._engine, self._log
        symbols, thread = engine.symbols, engine.current
        packed = log.pack(
            engine.now,
            block.device,
            thread.symbol,
            NULL if block.stream is None else block.stream,
            symbols[kind],
            symbols[block.owner],
            block.id,
            block.size,
            symbols[block.purpose],
            thread.cause,
            NULL,
        )
        step = log.rows
        log.rows = step + 1
        log.cells.frombytes(packed)
        return step
