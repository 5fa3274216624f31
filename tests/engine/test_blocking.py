import pytest

from explorer.engine import BlockingQueue, Engine, QueueStopped, Semaphore
from explorer.errors import DeadlockError, UsageError


def test_a_full_queue_holds_up_its_writer_and_each_get_follows_its_put():
    engine, put_at = Engine(), []
    queue = BlockingQueue(engine, "jobs", capacity=1)

    def write():
        for item in "abc":
            queue.put(item)
            put_at.append(engine.now)

    engine.spawn("writer", write)
    taken = [(engine.sleep(10), queue.get())[1] for _ in range(3)]
    assert (taken, put_at) == (["a", "b", "c"], [0, 10, 20])
    log = engine.recorder.snapshot(source="simulation").log
    assert list(log.after[log.kind == "get"]) == list(log.step[log.kind == "put"])


def test_stopping_a_queue_abandons_its_items_and_wakes_everyone():
    engine = Engine()
    full, empty = BlockingQueue(engine, "full", capacity=1), BlockingQueue(engine, "empty")
    assert [full.try_put(item) for item in "ab"] == [True, False]
    reader = engine.spawn("reader", lambda: list(empty))
    stopper = engine.spawn("stopper", lambda: (full.stop(), empty.stop()))
    with pytest.raises(QueueStopped):
        full.put("c")
    assert (engine.join(reader), engine.join(stopper)) == ([], (["a"], []))


@pytest.mark.parametrize(("size", "entered"), [(1, [0, 10, 20]), (2, [0, 0, 10])])
def test_a_semaphore_admits_threads_in_the_order_they_came(size, entered):
    engine, seen = Engine(), []
    lock = Semaphore(engine, "lock", size)

    def hold():
        with lock:
            seen.append((engine.current.name, engine.now))
            engine.sleep(10)

    for name in "abc":
        engine.spawn(name, hold)
    engine.wait_for_everything(lambda: True)
    assert seen == list(zip("abc", entered, strict=True))


def test_a_lock_outlives_a_deadlock_on_it():
    lock = Semaphore(Engine(), "lock")
    with lock, pytest.raises(DeadlockError, match="main waits for lock"):
        lock.acquire()
    with lock:
        pass
    with pytest.raises(UsageError, match="not held"):
        lock.release()
