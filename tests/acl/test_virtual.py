import pytest

from explorer.units import GiB, MiB, TiB
from tests.acl.machine import fails_with, runtime


def test_only_physical_handles_use_memory_and_in_whole_huge_pages():
    acl = runtime()
    acl.virtual.reserve(TiB)
    assert acl.devices[0].used_bytes == 0
    assert acl.virtual.malloc_physical(1).size == 2 * MiB
    assert acl.virtual.malloc_physical(1, gigabyte_pages=True).size == GiB
    assert acl.devices[0].used_bytes == GiB + 2 * MiB
    with fails_with(207001):
        acl.virtual.malloc_physical("29 GiB")


def test_a_whole_handle_maps_into_the_middle_of_a_reservation():
    virtual = runtime().virtual
    reservation = virtual.reserve(10 * MiB)
    mapping = virtual.map(reservation, virtual.malloc_physical(4 * MiB), 4 * MiB)
    assert (mapping.address - reservation.address, mapping.size) == (4 * MiB, 4 * MiB)
    for offset in (0, 8 * MiB):
        assert virtual.map(reservation, virtual.malloc_physical(2 * MiB), offset).live


@pytest.mark.parametrize("offset_mib", [1, 4, 6, 8, 14])
def test_a_mapping_must_be_aligned_inside_and_clear_of_others(offset_mib):
    virtual = runtime().virtual
    reservation = virtual.reserve(16 * MiB)
    virtual.map(reservation, virtual.malloc_physical(4 * MiB), 6 * MiB)
    with fails_with(107000):
        virtual.map(reservation, virtual.malloc_physical(4 * MiB), offset_mib * MiB)


def test_a_handle_keeps_its_memory_until_both_freed_and_unmapped():
    acl = runtime()
    virtual, device = acl.virtual, acl.devices[0]
    reservation, handle = virtual.reserve(2 * MiB), virtual.malloc_physical(2 * MiB)
    virtual.unmap(virtual.map(reservation, handle))
    assert device.used_bytes == 2 * MiB
    mapping = virtual.map(reservation, handle)
    virtual.free_physical(handle)
    assert device.used_bytes == 2 * MiB
    with fails_with(107000):
        virtual.release(reservation)
    virtual.unmap(mapping)
    virtual.release(reservation)
    assert device.used_bytes == 0
    for again, block in (
        (virtual.unmap, mapping),
        (virtual.free_physical, handle),
        (virtual.release, reservation),
    ):
        with fails_with(107000):
            again(block)


def test_a_reservation_serves_one_device():
    acl = runtime(devices=2)
    reservation = acl.virtual.reserve(2 * MiB)
    acl.set_device(1)
    with fails_with(107000):
        acl.virtual.map(reservation, acl.virtual.malloc_physical(2 * MiB))


def test_what_virtual_memory_refuses():
    acl = runtime("310P3")
    with fails_with(100000):
        acl.virtual.reserve(0)
    with fails_with(207000):
        acl.virtual.malloc_physical(1, gigabyte_pages=True)
    with fails_with(207002):
        acl.free(acl.virtual.malloc_physical(1))
    with fails_with(207000):
        runtime("310B1").virtual.reserve(1)
