"""The pool's counters. Each is kept per pool and summed, so a peak may never have happened."""

from collections import Counter
from typing import Any

from explorer.mindspore.buffers import EAGER_FREE, IDLE, USED, USED_BY_EVENT, SubPool
from explorer.mindspore.pool import DynamicPool
from explorer.units import format_count, format_size


def memory_stats(pool: DynamicPool) -> dict[str, Any]:
    """What `mindspore.hal.memory_stats()` returns, with its spelling."""
    return {
        "total_reserved_memory": sum(p.reserved for p in pool.pools),
        "total_allocatd_memory": pool.total(USED),
        "total_idle_memory": pool.total(IDLE),
        "total_eager_free_memory": pool.total(EAGER_FREE),
        "max_reserved_memory": sum(p.reserved - p.reserved_baseline for p in pool.pools),
        "max_allocated_memory": sum(p.max_allocated for p in pool.pools),
        "commom_mem_pool_stats": _blocks(pool.common),
        "persistent_mem_pool_stats": _blocks(pool.persistent),
    }


def reset_max_allocated(pool: DynamicPool) -> None:
    for each in pool.pools:
        each.max_allocated, each.allocated_baseline = 0, each.allocated


def reset_max_reserved(pool: DynamicPool) -> None:
    for each in pool.pools:
        each.reserved_baseline = each.reserved


def describe(pool: DynamicPool) -> str:
    """The state that upstream logs when it runs out, in sentences."""
    sentences = [
        f"The {p.name} pool has {format_size(p.reserved)} in {format_count(len(p.blocks), 'block')}"
        f": {format_size(p.bytes[USED])} used, {format_size(p.bytes[USED_BY_EVENT])} held by "
        f"events, {format_size(p.bytes[IDLE])} idle; its peak was {format_size(p.peak)}."
        for p in pool.pools
    ]
    used: Counter[str] = Counter()
    for each in pool.pools:
        for buffer in each.buffers.values():
            if buffer.row:
                used[buffer.row.purpose] += buffer.size
    if used:
        shares = ", ".join(f"{purpose} {format_size(size)}" for purpose, size in used.most_common())
        sentences.append(f"By purpose: {shares}.")
    return " ".join(sentences)


def _blocks(pool: SubPool) -> dict[str, Any]:
    return {
        "block_unit_size": pool.unit,
        "block_counts": len(pool.blocks),
        "blocks_info": {
            block.address: {"block_memory_size": block.size, "block_stream_id": block.stream}
            for block in pool.blocks
        },
    }
