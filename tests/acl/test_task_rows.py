"""A task's rows are unfolded from one record, which must hold at every stage of its life."""

import sys
from itertools import count

from tests.acl.machine import finish, runtime, trace

TASK_KINDS = ["submit", "task_start", "task_end", "task_dropped"]


def task_rows(run):
    rows = run.log[run.log["kind"].isin(TASK_KINDS)]
    return list(rows[["kind", "subject", "time_ns", "thread"]].itertuples(index=False, name=None))


def test_a_snapshot_shows_ended_running_and_queued_tasks_and_the_run_goes_on():
    acl = runtime()
    for name in "abc":
        acl.default_stream.launch(name, 100)
    acl.engine.sleep(150)
    early = trace(acl)
    assert task_rows(early) == [
        ("submit", "a", 0, "main"),
        ("task_start", "a", 0, ""),
        ("submit", "b", 0, "main"),
        ("submit", "c", 0, "main"),
        ("task_end", "a", 100, ""),
        ("task_start", "b", 100, ""),
    ]
    assert early.tasks["status"].tolist() == ["done", "pending", "pending"]
    assert early.tasks["start_ns"].fillna(-1).tolist() == [0, 100, -1]
    assert early.tasks["end_ns"].fillna(-1).tolist() == [100, -1, -1]
    finish(acl)
    late = trace(acl)
    assert late.log.head(early.steps).astype(object).equals(early.log.astype(object))
    assert late.tasks["end_ns"].tolist() == [100, 200, 300]


def test_tasks_that_end_out_of_order_keep_the_order_of_their_submission():
    acl = runtime()
    other = acl.create_stream()
    acl.default_stream.launch("slow", 500)
    other.launch("quick", 10)
    other.launch("running", 1000)
    other.launch("never", 10)
    acl.engine.sleep(20)
    other.destroy(force=True)
    finish(acl)
    tasks = trace(acl).tasks
    assert list(zip(tasks["name"], tasks["status"], tasks["end_ns"], strict=True)) == [
        ("slow", "done", 500),
        ("quick", "done", 10),
        ("running", "dropped", 20),
        ("never", "dropped", 20),
    ]
    assert tasks["start_step"].isna().tolist() == [False, False, False, True]


def test_an_exception_just_after_any_row_is_stored_leaves_frames_that_can_be_built():
    """A second Ctrl-C breaks in wherever a call of a built-in returns."""

    def work(acl):
        block, event, stream = acl.malloc(512), acl.create_event(kind="flag"), acl.default_stream
        stream.launch("kernel", 100, reads=[block])
        stream.record(event)
        stream.synchronize()
        acl.free(block)

    def break_in(_frame, event, function):
        if event == "c_return" and function.__name__ == "frombytes" and not next(left):
            raise KeyboardInterrupt

    for last in count():
        acl, left = runtime(), count(last, -1)
        sys.setprofile(break_in)
        try:
            work(acl)
            break
        except KeyboardInterrupt:
            assert trace(acl).log["kind"].iloc[0] == "start"
        finally:
            sys.setprofile(None)
    assert last > 10
