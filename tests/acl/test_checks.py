from types import SimpleNamespace

import pytest

from explorer.errors import InputError
from tests.acl.machine import finish, runtime, trace


def things():
    acl = runtime()
    return SimpleNamespace(
        acl=acl,
        stream=acl.create_stream(),
        event=acl.create_event(),
        block=acl.malloc(64),
        pinned=acl.malloc_host(64),
    )


MISTAKES = [
    (lambda my, other: my.acl.free(4096), "expected a Block, not 4096"),
    (lambda my, other: my.acl.free(my.pinned), "expected a Block"),
    (lambda my, other: my.acl.free(other.block), "another simulation"),
    (lambda my, other: my.acl.free_host(my.block), "expected a HostBuffer"),
    (lambda my, other: my.acl.free_host(other.pinned), "another simulation"),
    (lambda my, other: my.acl.malloc(None), "not a size"),
    (lambda my, other: my.acl.malloc(1, owner=7), "owner must be text"),
    (lambda my, other: my.acl.malloc(1, purpose=None), "purpose must be text"),
    (lambda my, other: my.acl.memset(None), "expected a Block"),
    (lambda my, other: my.acl.memcpy(my.block, "4 KiB"), "expected a Block"),
    (lambda my, other: my.acl.memcpy(my.block, other.pinned), "another simulation"),
    (lambda my, other: my.acl.set_device("0"), "whole number"),
    (lambda my, other: my.acl.create_stream(3), "owner must be text"),
    (lambda my, other: my.acl.create_stream(flags=1), "unknown stream flag"),
    (lambda my, other: my.acl.create_stream(priority="high"), "whole number"),
    (lambda my, other: my.acl.create_event(kind="latch"), "unknown event kind"),
    (lambda my, other: my.acl.create_event(flags=["synch"]), "did you mean 'sync'"),
    (lambda my, other: my.acl.hold(None, memory=1), "owner must be text"),
    (lambda my, other: my.acl.inject("maloc"), "did you mean 'malloc'"),
    (lambda my, other: my.acl.inject("task", code=1), "not one of the runtime's"),
    (lambda my, other: my.acl.virtual.map(my.block, 2), "expected a Block"),
    (lambda my, other: my.acl.virtual.unmap(other.block), "another simulation"),
    (lambda my, other: my.acl.allocators.get(other.stream), "another simulation"),
    (lambda my, other: my.stream.launch(100, "1 ms"), "name must be text"),
    (lambda my, other: my.stream.launch("k", 1.5), "needs one of the units"),
    (lambda my, other: my.stream.launch("k", 1, cores=-1), "whole number"),
    (lambda my, other: my.stream.launch("k", 1, reads=[my.block, 64]), "expected a Block"),
    (lambda my, other: my.stream.launch("k", 1, reads=[my.block], writes=[None]), "a Block"),
    (lambda my, other: my.stream.launch("k", 1, writes=[other.block]), "another simulation"),
    (lambda my, other: my.stream.memset(64), "expected a Block"),
    (lambda my, other: my.stream.memcpy(other.block, None), "another simulation"),
    (lambda my, other: my.stream.record(None), "expected an Event"),
    (lambda my, other: my.stream.wait(my.stream), "expected an Event"),
    (lambda my, other: my.stream.wait(other.event), "another simulation"),
    (lambda my, other: my.stream.wait(my.event, -1), "whole number"),
    (lambda my, other: my.stream.synchronize("5 ms"), "timeout_ms must be a whole number"),
    (lambda my, other: my.stream.launch_host_func("done"), "expected a function"),
    (lambda my, other: my.stream.subscribe_report("main"), "expected a HostThread"),
    (lambda my, other: my.stream.subscribe_report(other.acl.engine.main), "another simulation"),
    (lambda my, other: my.event.elapsed_ms(other.event), "another simulation"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_a_wrong_argument_is_named_and_changes_nothing(mistake, message):
    my, other = things(), things()
    before = [side.acl.engine.steps for side in (my, other)]
    with pytest.raises(InputError, match=message):
        mistake(my, other)
    assert [side.acl.engine.steps for side in (my, other)] == before
    assert my.acl.engine.recorder["accesses"].rows == 0
    assert (my.acl.devices[0].used_bytes, my.acl.devices[0].used_streams) == (4096, 2)


def test_blocks_may_come_from_a_generator():
    my = things()
    my.stream.launch("kernel", 1, reads=(block for block in [my.block]))
    finish(my.acl)
    assert list(trace(my.acl).accesses.allocation) == [my.block.id]
