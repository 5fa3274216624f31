from contextlib import suppress

import pytest

from explorer.acl import Costs
from explorer.errors import AclError, DeadlockError
from tests.acl.machine import finish, rows, runtime, trace


def stalled(**settings):
    """A stream that waits for an event that nobody has recorded."""
    acl = runtime(**settings)
    stream, event = acl.create_stream(), acl.create_event("never", kind="flag")
    stream.wait(event)
    return acl, stream, event


def poll(acl, thing, pause=0):
    while not thing.query():
        if pause:
            acl.engine.sleep(pause)


@pytest.mark.parametrize("pause", [0, 1_000_000])
@pytest.mark.parametrize("reason", ["stream", "event"])
def test_polling_in_vain_is_a_deadlock_at_the_polling_line(reason, pause):
    acl, stream, event = stalled()
    thing = stream if reason == "stream" else event
    with pytest.raises(DeadlockError, match=f"main waits for {thing.name} at .*thing.query"):
        poll(acl, thing, pause)
    recorded = trace(acl)
    assert (recorded.log.kind == "query").sum() == 10_000
    assert rows(recorded.waits.tail(1), "thread", "reason", "ref") == [("main", reason, thing.id)]
    acl.default_stream.record(event)
    poll(acl, thing, pause)


def test_threads_that_all_poll_in_vain_deadlock_together_and_can_be_rescued():
    acl, stream, event = stalled(costs=Costs())
    acl.engine.spawn("quick", lambda: poll(acl, stream))
    acl.engine.spawn("slow", lambda: poll(acl, event, 1_000_000))
    with pytest.raises(DeadlockError, match=r"quick waits for stream 1 .* slow waits for never"):
        finish(acl)
    acl.default_stream.record(event)
    finish(acl)


def test_retrying_a_timeout_for_ever_is_a_deadlock():
    acl, stream, _ = stalled()

    def retry():
        while True:
            with suppress(AclError):
                return stream.synchronize(1)

    with pytest.raises(DeadlockError, match="main waits for stream 1"):
        retry()
    assert acl.engine.now == 1000 * 1_000_000


def test_a_long_poll_is_no_deadlock_while_a_task_runs_or_a_thread_sleeps():
    acl, stream, event = stalled()
    acl.default_stream.launch("slow", 11_000)
    acl.engine.spawn("late", lambda: (acl.engine.sleep(22_000), acl.default_stream.record(event)))
    poll(acl, stream, 1)
    assert acl.engine.now == 22_001  # the poll at 22,000 comes just before the record


def test_a_loop_that_gives_up_by_itself_rescues_one_that_looked_endless():
    acl, stream, event = stalled()

    def patient():
        for _ in range(20):
            event.query()
            acl.engine.sleep(1000)
        acl.default_stream.record(event)
        acl.engine.sleep(1_000_000)

    acl.engine.spawn("patient", patient)
    poll(acl, stream, 1)
    assert 20_000 <= acl.engine.now <= 20_001
