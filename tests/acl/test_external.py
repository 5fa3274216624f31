import pytest

from explorer.acl.external import AllocatorDescriptor
from tests.acl.machine import fails_with, runtime


def never(*_):
    raise AssertionError("the runtime only keeps the table")


def descriptor(**changes):
    required = {"obj": "pool", "alloc": never, "free": never, "get_address": never}
    return AllocatorDescriptor(**required | changes)


def test_registering_copies_the_fields_and_replaces_in_silence():
    acl = runtime()
    stream, first = acl.create_stream(), descriptor()
    acl.allocators.register(stream, first)
    first.obj = None
    acl.malloc(1)
    assert acl.allocators.get(stream).obj == "pool"
    acl.allocators.register(stream, descriptor(obj="second"))
    assert acl.allocators.get(stream).obj == "second"


def test_with_nothing_registered_get_fails_but_unregister_succeeds():
    acl = runtime()
    stream = acl.create_stream()
    acl.allocators.register(stream, descriptor())
    acl.allocators.unregister(stream)
    acl.allocators.unregister(stream)
    with fails_with(100000):
        acl.allocators.get(stream)


@pytest.mark.parametrize("missing", ["obj", "alloc", "free", "get_address"])
def test_four_fields_are_required(missing):
    acl = runtime()
    with fails_with(100000):
        acl.allocators.register(acl.create_stream(), descriptor(**{missing: None}))


def test_the_default_stream_has_no_allocator():
    acl = runtime()
    for stream in (None, acl.default_stream):
        with fails_with(100000):
            acl.allocators.register(stream, descriptor())
        with fails_with(100000):
            acl.allocators.unregister(stream)
