"""The driver's allocator. Addresses are virtual, so only the count of free bytes can run out."""

from explorer.acl.blocks import Block
from explorer.acl.device import Device
from explorer.acl.driver_cache import DriverCache
from explorer.acl.ranges import FreeRanges
from explorer.acl.status import AclStatus
from explorer.errors import AclError, unknown_name
from explorer.units import GiB, MiB, TiB, format_size, round_up

POLICIES = (  # in the order of their ACL_MEM_MALLOC_ values
    "huge_first",
    "huge_only",
    "normal_only",
    "huge_first_p2p",
    "huge_only_p2p",
    "normal_only_p2p",
    "huge1g_only",
    "huge1g_only_p2p",
)
_HUGE_FIRST_THRESHOLD = MiB
_ADDRESS_REGION = 8 * TiB
# A region for each page size keeps every block aligned to its page.
_REGIONS = ("normal", "huge", "huge1g", "reserved")


class DeviceMemory:
    """This process's blocks on one device."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._regions = {name: FreeRanges() for name in _REGIONS}
        for index, region in enumerate(self._regions.values(), 2 + device.id * len(_REGIONS)):
            region.add_region(index * _ADDRESS_REGION, _ADDRESS_REGION)
        self._pages: dict[Block, str] = {}  # the live blocks from `malloc`, and their kind of page
        self._cache = (
            DriverCache(device, self.return_addresses) if device.profile.driver_cache else None
        )

    def malloc(
        self, size: int, policy: str, padding: bool, owner: str, purpose: str, backs: str
    ) -> Block:
        device, profile = self.device, self.device.profile
        if policy not in POLICIES:
            raise unknown_name("page policy", policy, POLICIES)
        if size == 0:
            raise device.fail(AclStatus.INVALID_PARAM, "malloc", "the size is 0", subject=owner)
        gigabyte = policy.startswith("huge1g")
        if (gigabyte and not profile.gigabyte_pages) or (
            policy.endswith("p2p") and not profile.p2p
        ):
            message = f"{profile.name} has no {policy} pages"
            raise device.fail(AclStatus.FEATURE_NOT_SUPPORT, "malloc", message, subject=owner)
        device.fail_if_injected("malloc", owner, size)

        padded = round_up(size, profile.alignment)
        if padding and not gigabyte:
            padded += profile.malloc_padding
        for pages, page_size in self._page_choices(policy, padded):
            charged = round_up(padded, page_size)
            if (address := self._place(pages, charged)) is not None:
                break
        else:
            raise self.out_of_memory("malloc", charged, owner, purpose)
        block = device.ledger.open(
            device.id,
            "device",
            "driver",
            address=address,
            size=charged,
            requested=size,
            owner=owner,
            purpose=purpose,
            backs=backs,
        )
        self._pages[block] = pages
        if self._cache:
            self._cache.count_live(pages, charged)
        return block

    def free(self, block: Block) -> None:
        if block not in self._pages:
            problem = "did not come from malloc" if block.live else "was already freed"
            message = f"block {block.id} {problem}"
            raise self.device.fail(AclStatus.MEMORY_FREE, "free", message, subject=block.owner)
        assert block.address is not None
        pages = self._pages.pop(block)
        self.device.ledger.close(block)
        self.device.used_bytes -= block.size
        if not (self._cache and self._cache.keep(pages, block.address, block.size)):
            self.return_addresses(pages, block.address, block.size)

    def has_room(self, size: int) -> bool:
        """Are `size` bytes free, once the driver has given up its cache?"""
        if self._cache and size > self.device.free_bytes:
            self._cache.flush()
        return size <= self.device.free_bytes

    def take_addresses(self, region: str, size: int) -> int | None:
        if (found := self._regions[region].best_fit(size)) is None:
            return None
        self._regions[region].take(found[0], size)
        return found[0]

    def return_addresses(self, region: str, address: int, size: int) -> None:
        self._regions[region].give_back(address, size)

    def out_of_memory(self, operation: str, size: int, owner: str, purpose: str) -> AclError:
        device = self.device
        message = (
            f"{format_size(size)} wanted for {purpose}, but {format_size(device.free_bytes)} "
            f"of {format_size(device.profile.memory)} is free"
        )
        if size > device.free_bytes and format_size(size) == format_size(device.free_bytes):
            message += f", which is {format_size(size - device.free_bytes)} short"
        code = AclStatus.MEMORY_ALLOCATION
        return device.fail(code, operation, message, subject=owner, reason="memory", size=size)

    def _page_choices(self, policy: str, size: int) -> list[tuple[str, int]]:
        normal = ("normal", self.device.profile.page_size)
        huge = ("huge", self.device.profile.huge_page_size)
        if policy.startswith("huge1g"):
            return [("huge1g", GiB)]
        if policy.startswith("huge_only"):
            return [huge]
        if policy.startswith("huge_first") and size > _HUGE_FIRST_THRESHOLD:
            return [huge, normal]
        return [normal]

    def _place(self, pages: str, size: int) -> int | None:
        address = self._cache.reuse(pages, size) if self._cache else None
        if address is None and self.has_room(size):
            address = self.take_addresses(pages, size)
        if address is not None:
            self.device.used_bytes += size
        return address
