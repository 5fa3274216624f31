import pytest

from explorer.errors import DeadlockError
from tests.acl.machine import fails_with, finish, rows, runtime, spans, trace

KINDS = ["default", "flag", "ex"]


def two_streams(kind="default", **figures):
    acl = runtime(**figures)
    return acl, acl.create_stream(), acl.create_stream(), acl.create_event("ready", kind=kind)


@pytest.mark.parametrize("kind", KINDS)
def test_a_wait_stalls_streams_but_not_the_host_until_what_preceded_the_record(kind):
    acl, producer, consumer, event = two_streams(kind)
    producer.launch("before", 100)
    producer.record(event)
    producer.launch("after", 100)
    for stream in (consumer, acl.default_stream):
        stream.wait(event)
        stream.launch(stream.name, 5)
    assert (acl.engine.now, event.query()) == (0, False)
    event.synchronize()
    assert (acl.engine.now, event.query()) == (100, True)
    finish(acl)
    assert spans(acl)[consumer.name] == spans(acl)["stream 0"] == (100, 105)
    tasks, waits = trace(acl).tasks, trace(acl).waits
    recorded = tasks.end_step[tasks.kind == "record"].item()
    assert list(trace(acl).log.after[tasks.end_step[tasks.kind == "wait"]]) == [recorded] * 2
    held = waits[waits.stream == consumer.id]
    assert rows(held, "reason", "awaited", "ref", "first_ns", "last_ns") == [
        ("event", "ready", event.id, 0, 100)
    ]


@pytest.mark.parametrize(
    ("kind", "ids"), [("default", [0, 2, 0, 0]), ("flag", [1, 1, 1, 0]), ("ex", [0, 2, 0, 0])]
)
def test_when_each_kind_holds_an_id(kind, ids):
    acl, stream, _, event = two_streams(kind, events=10)
    used = [10 - acl.available_events()]
    stream.launch("kernel", 100)
    stream.record(event)
    stream.record(event)
    used.append(10 - acl.available_events())
    stream.synchronize()
    used.append(10 - acl.available_events())
    event.destroy()
    assert [*used, 10 - acl.available_events()] == ids
    assert trace(acl).event_ids.last_step.notna().sum() == max(ids)


@pytest.mark.parametrize("kind", ["default", "ex"])
def test_without_ids_a_record_blocks_but_creating_a_flag_event_fails(kind):
    acl, first, second, event = two_streams(kind, events=1)
    first.launch("kernel", 100)
    first.record(event)
    with fails_with(207007):
        acl.create_event(kind="flag")
    second.record(acl.create_event(kind=kind))
    assert rows(trace(acl).waits, "thread", "reason", "last_ns") == [("main", "event_id", 100)]


def test_a_record_that_can_never_get_an_id_is_a_deadlock():
    acl, stream, _, event = two_streams(profile="310P3")
    neighbour = acl.hold("other", events=1023)
    with pytest.raises(DeadlockError, match="a free event id"):
        stream.record(event)
    neighbour.release()
    stream.record(event)
    assert event.query()


def test_waiting_for_an_event_that_was_never_recorded():
    acl, producer, consumer, default = two_streams()
    with fails_with(107000):
        consumer.wait(default)
    consumer.wait(acl.create_event(kind="ex"))
    assert trace(acl).tasks.empty
    flag = acl.create_event(kind="flag")
    consumer.wait(flag)
    acl.engine.sleep(70)
    assert not consumer.query()
    producer.record(flag)
    assert consumer.query()


@pytest.mark.parametrize("kind", KINDS)
def test_never_recorded_only_an_ex_event_is_complete_yet_all_synchronise(kind):
    *_, event = two_streams(kind)
    event.synchronize()
    assert event.query() == (kind == "ex")


@pytest.mark.parametrize("kind", ["default", "ex"])
def test_only_a_flag_event_can_be_reset_or_used_on_a_model_stream(kind):
    acl, stream, _, event = two_streams(kind)
    model = acl.create_stream(flags="persistent")
    for call in (stream.reset, model.record, model.wait):
        with fails_with(207000):
            call(event)
    flag = acl.create_event(kind="flag")
    for call in (model.record, model.wait, model.reset):
        call(flag)


def test_a_reset_strands_a_second_waiter():
    acl, producer, first, event = two_streams("flag")
    late = acl.create_stream()
    producer.launch("produce", 100)
    producer.record(event)
    late.launch("busy", 200)
    late.wait(event)
    first.wait(event)
    first.reset(event)
    first.synchronize()
    with pytest.raises(DeadlockError):
        late.synchronize()
    producer.record(event)
    late.synchronize()


@pytest.mark.parametrize(("kind", "second"), [("default", 200), ("ex", 200), ("flag", 105)])
def test_a_second_record_is_new_except_on_a_flag_event_that_was_not_reset(kind, second):
    acl, producer, consumer, event = two_streams(kind)
    for name in ("first", "second"):
        producer.launch("produce", 100)
        producer.record(event)
        consumer.wait(event)
        consumer.launch(name, 5)
    finish(acl)
    assert (spans(acl)["first"][0], spans(acl)["second"][0]) == (100, second)


@pytest.mark.parametrize(("kind", "queued"), [("default", 0), ("ex", 0), ("flag", 1)])
def test_a_wait_for_a_finished_record_queues_nothing_but_still_orders(kind, queued):
    acl, producer, consumer, event = two_streams(kind)
    producer.record(event)
    consumer.wait(event)
    tasks, log = trace(acl).tasks, trace(acl).log
    assert (tasks.kind == "wait").sum() == queued
    assert rows(log.tail(1), "stream", "after") == [(consumer.id, tasks.end_step[0])]


@pytest.mark.parametrize(("kind", "queued"), [("default", 1), ("ex", 0)])
def test_an_ex_event_needs_no_wait_on_its_own_stream(kind, queued):
    acl, stream, _, event = two_streams(kind)
    stream.launch("kernel", 100)
    stream.record(event)
    stream.wait(event)
    assert (trace(acl).tasks.kind == "wait").sum() == queued


@pytest.mark.parametrize(("profile", "left"), [("910B4", 65536), ("310P3", 1022)])
def test_an_event_without_the_sync_flag_cannot_be_awaited(profile, left):
    acl = runtime(profile)
    event = acl.create_event(kind="flag", flags="time_line")
    assert acl.available_events() == left
    for call in (acl.default_stream.wait, acl.default_stream.reset):
        with fails_with(207000):
            call(event)


def test_the_hosts_timeout_is_in_milliseconds_and_the_streams_in_seconds():
    acl, producer, consumer, event = two_streams()
    producer.launch("slow", "10 s")
    producer.record(event)
    consumer.wait(event, timeout_s=2)
    acl.default_stream.wait(event, timeout_s=11)
    with fails_with(507047):
        event.synchronize(2)
    assert acl.engine.now == 2 * 10**6
    with fails_with(107019):
        consumer.synchronize()
    assert acl.engine.now == 2 * 10**9
    acl.default_stream.synchronize()
    finish(acl)
    assert acl.engine.now == 10 * 10**9


def test_elapsed_time_needs_two_timestamps():
    acl, stream, _, start = two_streams()
    end, plain = acl.create_event(kind="ex", flags="time_line"), acl.create_event(kind="ex")
    stream.record(start)
    with fails_with(507000):
        start.elapsed_ms(end)
    stream.launch("kernel", "2.5 ms")
    stream.record(end)
    stream.record(plain)
    with fails_with(107006):
        start.elapsed_ms(end)
    stream.synchronize()
    assert (start.elapsed_ms(end), end.elapsed_ms(start)) == (2.5, -2.5)
    with fails_with(107006):
        start.elapsed_ms(plain)
    end.destroy()
    with fails_with(107017):
        start.elapsed_ms(end)


@pytest.mark.parametrize("kind", KINDS)
def test_destroy_does_not_block_and_the_id_returns_on_completion(kind):
    acl, producer, consumer, event = two_streams(kind, events=1)
    producer.launch("kernel", 100)
    producer.record(event)
    consumer.launch("busy", 300)
    consumer.wait(event)
    event.destroy()
    assert (acl.engine.now, acl.available_events()) == (0, 0)
    with fails_with(107017):
        producer.record(event)
    finish(acl)
    assert rows(trace(acl).event_ids, "first_ns", "last_ns") == [(0, 300)]
