"""Recording 1,000,000 pool operations, which every allocator's replay pays for."""

from explorer.acl.blocks import Ledger
from explorer.engine import Engine
from tests.benchmarks.measuring import Figure, cpu_seconds

OPERATIONS = 1_000_000


def with_ledger():
    ledger = Ledger(Engine())
    for address in range(OPERATIONS // 2):
        block = ledger.open(
            0, "pool", "pool", address=address, size=512, requested=8, owner="a", purpose="b"
        )
        ledger.close(block)


def with_dicts():
    log = []
    for address in range(OPERATIONS // 2):
        block = {"address": address, "size": 512, "requested": 8, "owner": "a", "first": len(log)}
        log.append({"kind": "pool_alloc", "block": block})
        block["last"] = len(log)
        log.append({"kind": "pool_free", "block": block})


def measure():
    ours, plain = cpu_seconds(with_ledger, with_dicts, repeats=3)
    yield Figure("Ledger.open and close", ours, "s")
    yield Figure("a list of dicts", plain, "s")
