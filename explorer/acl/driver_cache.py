"""The driver's cache of small freed blocks, for profiles that turn `driver_cache` on."""

from collections import Counter
from collections.abc import Callable

from explorer.acl.blocks import Block
from explorer.acl.device import Device
from explorer.units import MiB

_LARGEST_KEPT = {"normal": 18 * MiB, "huge": 36 * MiB, "huge1g": 0}


class DriverCache:
    """Freed blocks stay mapped, and so in use, until a request of the same size takes one."""

    def __init__(self, device: Device, return_addresses: Callable[[str, int, int], None]) -> None:
        self._device = device
        self._return_addresses = return_addresses
        self._kept: dict[str, list[Block]] = {pages: [] for pages in _LARGEST_KEPT}
        self._kept_bytes: Counter[str] = Counter()
        self._live: Counter[str] = Counter()
        self._peak: Counter[str] = Counter()

    def count_live(self, pages: str, size: int) -> None:
        if size <= _LARGEST_KEPT[pages]:
            self._live[pages] += size
            self._peak[pages] = max(self._peak[pages], self._live[pages])

    def keep(self, pages: str, address: int, size: int) -> bool:
        """Take over a freed block if it is small enough, pushing out the oldest past the limit."""
        if size > _LARGEST_KEPT[pages]:
            return False
        self._live[pages] -= size
        live = self._live[pages]
        limit = max(_LARGEST_KEPT[pages], min((self._peak[pages] + live) // 2, 2 * live))
        self._shrink(pages, limit - size)
        device = self._device
        device.used_bytes += size
        self._kept_bytes[pages] += size
        self._kept[pages].append(
            device.ledger.open(
                device.id,
                "driver_cache",
                "driver",
                address=address,
                size=size,
                requested=0,
                owner="driver",
                purpose="cache",
            )
        )
        return True

    def reuse(self, pages: str, size: int) -> int | None:
        block = next((block for block in self._kept[pages] if block.size == size), None)
        return None if block is None else self._drop(pages, block)

    def flush(self) -> None:
        for pages in self._kept:
            self._shrink(pages, 0)

    def _shrink(self, pages: str, limit: int) -> None:
        while self._kept_bytes[pages] > limit:
            oldest = self._kept[pages][0]
            self._return_addresses(pages, self._drop(pages, oldest), oldest.size)

    def _drop(self, pages: str, block: Block) -> int:
        assert block.address is not None
        self._kept[pages].remove(block)
        self._kept_bytes[pages] -= block.size
        self._device.used_bytes -= block.size
        self._device.ledger.close(block)
        return block.address
