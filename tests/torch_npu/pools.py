from explorer import Simulation
from explorer.torch_npu import CachingAllocator
from explorer.units import MiB


def pool_on(memory_mib=1024, conf="", profile="910B4"):
    """A pool that has the whole device."""
    sim = Simulation({"profile": profile, "memory": memory_mib * MiB, "overflow_buffer": 0})
    return sim, CachingAllocator(sim.acl, conf)


def exactly(mib):
    """The request whose block is `mib` MiB."""
    return int(mib * MiB) - 32


def cache(pool, *sizes_mib):
    """Leave idle segments of these sizes in the pool, and return their former blocks."""
    blocks = [pool.malloc(exactly(size)) for size in sizes_mib]
    for block in blocks:
        pool.free(block)
    return blocks


def reserved_mib(pool):
    return pool.stats().reserved_bytes / MiB
