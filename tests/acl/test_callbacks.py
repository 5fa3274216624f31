from contextlib import suppress

import pytest

from explorer.errors import AclError, DeadlockError
from tests.acl.machine import fails_with, finish, rows, runtime, spans, trace


def nothing():
    pass


def test_a_host_function_runs_on_the_runtimes_thread_and_holds_up_its_stream():
    acl, seen = runtime(), []
    stream = acl.create_stream()
    stream.launch("before", 100)
    stream.launch_host_func(
        lambda: seen.append((acl.engine.current.name, acl.engine.now)), 30, name="host"
    )
    stream.launch("after", 5)
    stream.synchronize()
    assert seen == [("host functions 0", 130)]
    assert spans(acl) == {"before": (0, 100), "host": (100, 130), "after": (130, 135)}


def test_ordering_runs_from_the_stream_to_the_thread_and_back():
    acl = runtime()
    stream = acl.create_stream()
    task = stream.launch_host_func(nothing, 30)
    stream.synchronize()
    log = trace(acl).log
    steps = dict(rows(log[log.subject == "nothing"], "kind", "step"))
    assert list(steps) == ["submit", "task_start", "callback", "callback_end", "task_end"]
    assert log.after[steps["callback"]] == steps["task_start"]
    assert log.after[steps["task_end"]] == steps["callback_end"]
    waits = trace(acl).waits
    held = waits[waits.stream == stream.id]
    assert rows(held, "reason", "awaited", "ref", "first_ns", "last_ns") == [
        ("callback", "host functions 0", task.id, 0, 30)
    ]
    assert "launch_host_func(nothing, 30)" in held.source.item()


def test_host_functions_of_one_device_take_turns():
    acl = runtime()
    acl.create_stream().launch_host_func(nothing, 30, name="a")
    acl.create_stream().launch_host_func(nothing, 30, name="b")
    finish(acl)
    assert spans(acl) == {"a": (0, 30), "b": (0, 60)}


@pytest.mark.parametrize(("block", "next_starts"), [(True, 140), (False, 100)])
def test_only_a_blocking_callback_holds_up_its_stream(block, next_starts):
    acl, seen = runtime(), []
    stream = acl.create_stream()
    stream.subscribe_report(acl.engine.spawn("reporter", acl.process_report))
    stream.launch("before", 100)
    stream.launch_callback(lambda: seen.append(acl.engine.current.name), 40, block=block)
    stream.launch("after", 5)
    finish(acl)
    assert seen == ["reporter"]
    assert spans(acl)["after"] == (next_starts, next_starts + 5)


def test_a_thread_serves_several_streams_one_callback_a_call():
    acl, seen = runtime(), []
    for name, delay in (("slow", 20), ("quick", 10)):
        stream = acl.create_stream()
        stream.subscribe_report()
        stream.launch("work", delay)
        stream.launch_callback(lambda name=name: seen.append(name))
    acl.process_report()
    assert seen == ["quick"]
    acl.process_report()
    assert seen == ["quick", "slow"]


def test_a_callback_that_nobody_processes_is_a_deadlock_with_an_open_wait():
    acl = runtime()
    stream = acl.create_stream()
    stream.subscribe_report()
    stream.launch_callback(nothing)
    with pytest.raises(DeadlockError):
        stream.synchronize()
    waits = trace(acl).waits
    assert rows(waits[waits.last_step.isna()], "stream", "reason", "awaited") == [
        (stream.id, "callback", "main")
    ]
    acl.process_report()
    stream.synchronize()


def test_subscription_rules():
    acl = runtime(devices=2)
    stream, other = acl.create_stream(), acl.engine.spawn("other", nothing)
    with fails_with(107015):
        stream.launch_callback(nothing)
    with fails_with(107015):
        stream.unsubscribe_report()
    with fails_with(107012):
        acl.process_report()
    stream.subscribe_report()
    with fails_with(107011):
        stream.subscribe_report(other)
    with fails_with(107012):
        stream.unsubscribe_report(other)
    acl.set_device(1)
    elsewhere = acl.create_stream()
    with fails_with(107012):
        elsewhere.subscribe_report()
    stream.unsubscribe_report()
    elsewhere.subscribe_report()


def test_the_two_forms_do_not_mix_on_one_stream():
    acl = runtime()
    subscribed, hosted = acl.create_stream(), acl.create_stream()
    subscribed.subscribe_report()
    hosted.launch_host_func(nothing)
    with fails_with(107011):
        subscribed.launch_host_func(nothing)
    with fails_with(107011):
        hosted.launch_callback(nothing)
    with fails_with(107011):
        hosted.subscribe_report()


def test_at_most_1024_threads_subscribe():
    acl = runtime()
    streams = [acl.create_stream() for _ in range(1025)]
    for index, stream in enumerate(streams[1:]):
        stream.subscribe_report(acl.engine.spawn(f"reporter {index}", nothing))
    with fails_with(107012):
        streams[0].subscribe_report()
    streams[1].destroy()
    streams[0].subscribe_report()


def test_process_report_times_out_without_counting_as_a_failure():
    acl = runtime()
    acl.create_stream().subscribe_report()
    with fails_with(107000):
        acl.process_report(0)
    with fails_with(507012):
        acl.process_report(3)
    assert acl.engine.now == 3_000_000
    assert rows(trace(acl).errors, "code", "handled") == [(107000, False), (507012, True)]


def test_unsubscribing_ends_the_wait_for_a_report():
    acl = runtime()
    stream = acl.create_stream()

    def report():
        with fails_with(107012):
            acl.process_report()

    thread = acl.engine.spawn("reporter", report)
    stream.subscribe_report(thread)
    acl.engine.sleep(50)
    stream.unsubscribe_report(thread)
    acl.engine.join(thread)
    assert acl.engine.now == 50


def test_a_report_loop_that_is_never_told_to_stop_is_a_deadlock_until_it_is():
    acl, stop = runtime(), []

    def report():
        while not stop:
            with suppress(AclError):
                acl.process_report(100)

    thread = acl.engine.spawn("reporter", report)
    acl.create_stream().subscribe_report(thread)
    with pytest.raises(DeadlockError, match="reporter waits for a callback"):
        finish(acl)
    stop.append(True)
    finish(acl)
    assert thread.done


FORBIDDEN = {
    "malloc": lambda acl, stream, event, block: acl.malloc(1),
    "free": lambda acl, stream, event, block: acl.free(block),
    "malloc_physical": lambda acl, stream, event, block: acl.virtual.malloc_physical(1),
    "memset": lambda acl, stream, event, block: acl.memset(block),
    "create_stream": lambda acl, stream, event, block: acl.create_stream(),
    "destroy_event": lambda acl, stream, event, block: event.destroy(),
    "launch": lambda acl, stream, event, block: stream.launch("kernel", 1),
    "record_event": lambda acl, stream, event, block: stream.record(event),
    "synchronize_stream": lambda acl, stream, event, block: stream.synchronize(),
    "synchronize_event": lambda acl, stream, event, block: event.synchronize(),
    "synchronize_device": lambda acl, stream, event, block: acl.synchronize_device(),
}


@pytest.mark.parametrize("operation", FORBIDDEN)
def test_a_callback_must_not_allocate_free_launch_or_synchronise(operation):
    acl = runtime()
    stream, event, block = acl.create_stream(), acl.create_event(), acl.malloc(1)
    stream.launch_host_func(lambda: FORBIDDEN[operation](acl, stream, event, block))
    with pytest.raises(AclError, match="a callback must not"):
        stream.synchronize()
    assert rows(trace(acl).errors, "operation", "reason") == [(operation, "callback")]
    assert acl.devices[0].used_bytes == 4096


def test_a_callback_may_query_and_its_exception_stops_neither_stream_nor_thread():
    acl, seen = runtime(), []
    stream = acl.create_stream()
    stream.launch_host_func(lambda: 1 / 0, 10)
    stream.launch_host_func(lambda: seen.append(stream.query()), 10)
    with pytest.raises(ZeroDivisionError):
        stream.synchronize()
    stream.synchronize()
    assert (seen, acl.engine.now) == ([False], 20)


def test_abort_drops_a_callback_that_is_due_and_outlives_one_that_is_running():
    acl, seen = runtime(), []
    running, due = acl.create_stream(), acl.create_stream()
    running.launch_host_func(lambda: seen.append("running"), 100)
    due.launch_host_func(lambda: seen.append("due"))
    acl.engine.sleep(10)
    running.abort()
    due.abort()
    running.launch("next", 500)
    finish(acl)
    assert seen == ["running"]
    assert spans(acl)["next"] == (10, 510)
