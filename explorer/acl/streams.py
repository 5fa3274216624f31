"""The host's side of a stream: submitting work, and waiting for it."""

from collections.abc import Iterable

from explorer.acl import copies
from explorer.acl.blocks import Block
from explorer.acl.costs import transfer_time
from explorer.acl.device import Context, Device
from explorer.acl.events import Event, EventTask, Latch, WaitTask
from explorer.acl.status import AclStatus
from explorer.acl.tasks import Task, TaskQueue
from explorer.acl.timeouts import milliseconds
from explorer.errors import AclError, InputError, unknown_name
from explorer.trace import NULL
from explorer.units import SECOND, Duration, Size, parse_count, parse_duration

FLAGS = (
    "fast_launch",
    "fast_sync",
    "persistent",
    "huge",
    "cpu_schedule",
    "device_use_only",
    "overflow",
)
_NOT_RUN_BY_HOST = frozenset({"persistent", "cpu_schedule", "device_use_only"})
_LOWEST_PRIORITY = 7


class Stream:
    """Made by `sim.acl.create_stream`. Its tasks run in order, alongside other streams'."""

    def __init__(
        self,
        device: Device,
        context: Context,
        owner: str,
        purpose: str,
        flags: Iterable[str] = (),
        priority: int = 0,
    ) -> None:
        self.flags = frozenset([flags] if isinstance(flags, str) else flags)
        if unknown := sorted(self.flags.difference(FLAGS)):
            raise unknown_name("stream flag", unknown[0], FLAGS)
        if device.free_streams <= 0:
            raise device.fail(
                AclStatus.RESOURCE_ALLOC_FAIL,
                "create_stream",
                f"all {device.profile.streams:,} streams are in use",
                subject=owner,
                reason="stream",
            )
        self.device = device
        self.owner = owner
        self.priority = min(max(priority, 0), _LOWEST_PRIORITY)
        self.live = True
        self._engine = device.engine
        self._context = context
        self._persistent = "persistent" in self.flags
        self._stored = 0  # tasks that a persistent stream keeps for its model
        table = self._engine.recorder["streams"]
        self.id = table.rows
        self.name = f"stream {self.id}"
        self.queue = TaskQueue(device, context, self.id)
        context.streams[self.id] = self
        device.used_streams += 1
        table.add(
            device=device.id,
            owner=owner,
            purpose=purpose,
            flags=" ".join(sorted(self.flags)),
            priority=self.priority,
            first_step=self._log("create_stream", owner, purpose),
        )

    def __repr__(self) -> str:
        return f"<Stream {self.id} of {self.owner!r}>"

    def launch(
        self,
        name: str,
        duration: Duration,
        *,
        reads: Iterable[Block] = (),
        writes: Iterable[Block] = (),
        cores: int = 0,
        owner: str | None = None,
    ) -> Task:
        """Queue a kernel that uses the given blocks. With `cores`, it waits until they are free."""
        task = Task("kernel", name, parse_duration(duration), cores)
        if cores and parse_count(cores) > self.device.profile.cube_cores:
            raise InputError(f"{name!r} wants {cores} cores of {self.device.profile.cube_cores}")
        self.begin_submission("launch", self.device.costs.launch)
        return self.submit(task, reads, writes, owner)

    def memcpy(
        self, destination: copies.Buffer, source: copies.Buffer, count: Size | None = None
    ) -> Task:
        """aclrtMemcpyAsync. With pageable host memory (None) it returns only after the copy."""
        device, operation = self.device, "memcpy_async"
        self.begin_submission(operation, device.costs.memcpy_async)
        size = copies.checked_count(device, operation, count, destination, source)
        direction = copies.direction(destination, source)
        if direction == "host to host" and not device.profile.shares_host_memory:
            raise self.refuse(AclStatus.FEATURE_NOT_SUPPORT, operation, "cannot copy host to host")
        device.fail_if_injected("memcpy", self.owner, size)
        task = Task("memcpy", direction, copies.copy_time(device, destination, source, size))
        self.submit(task, copies.device_blocks(source), copies.device_blocks(destination))
        if (destination is None or source is None) and not self._persistent:
            self._await(task, None)
        return task

    def memset(self, block: Block, count: Size | None = None) -> Task:
        """aclrtMemsetAsync."""
        device = self.device
        self.begin_submission("memset_async", device.costs.memcpy_async)
        size = copies.checked_count(device, "memset_async", count, block)
        device.fail_if_injected("memset", block.owner, size)
        duration = transfer_time(size, device.profile.memory_bandwidth)
        return self.submit(Task("memset", "fill", duration), (), (block,))

    def record(self, event: Event) -> None:
        """Queue a mark that completes `event` once everything before it has run."""
        device, engine = self.device, self._engine
        self._begin_event_call("record_event", device.costs.record_event, event)
        if event.device is not device:
            raise event.refuse(AclStatus.STREAM_CONTEXT, "record_event", "is on another device")
        if event.kind != "flag":
            while event.takes_id and device.free_events <= 0:
                engine.wait_until(
                    lambda: device.free_events > 0,
                    device.event_id_freed,
                    "event_id",
                    "a free event id",
                    device=device.id,
                )
                self._begin_event_call("record_event", 0, event)
            event.latch = Latch(event, engine.steps, event.takes_id)
        event.last_record = self._submit_event_task("record", event) or event.last_record

    def wait(self, event: Event, timeout_s: int = 0) -> None:
        """Hold up this stream, not the thread, until `event` is recorded. 0 waits for ever."""
        operation = "wait_event"
        self._begin_event_call(operation, self.device.costs.wait_event, event)
        if not event.can_wait:
            raise event.refuse(AclStatus.FEATURE_NOT_SUPPORT, operation, "lacks the sync flag")
        if event.latch is None:
            if event.kind == "ex":
                return
            raise event.refuse(AclStatus.PARAM_INVALID, operation, "was never recorded")
        if event.kind != "flag" and (record := event.last_record):
            if event.kind == "ex" and record.stream == self.id:
                return
            if record.status == "done":
                # No task is queued, yet what follows on this stream is ordered after the record.
                self._log("wait_passed", event.name, after=record.end_step)
                return
        timeout = parse_count(timeout_s) * SECOND
        if self._persistent:
            self._store()
        else:
            task = WaitTask(event, event.latch, self.queue, self._engine.source_line(), timeout)
            self.queue.submit(task, self.owner, event.id)

    def reset(self, event: Event) -> None:
        """Queue a task that clears a "flag" event, so that it can be recorded again."""
        self._begin_event_call("reset_event", self.device.costs.record_event, event)
        if event.kind != "flag" or not event.can_wait:
            problem = 'is not a "flag" event with the sync flag'
            raise event.refuse(AclStatus.FEATURE_NOT_SUPPORT, "reset_event", problem)
        self._submit_event_task("reset", event)
        event.last_record = None

    def query(self) -> bool:
        """Has everything submitted so far finished?"""
        self._begin("query_stream", self.device.costs.query)
        last, idle = self.queue.last, not self.queue.tasks
        after = last.end_step if last and idle else NULL
        self._log("query", self.name, "complete" if idle else "not ready", after)
        return idle

    def synchronize(self, timeout_ms: int = -1) -> None:
        """Block until everything submitted so far has run, and raise the error of a failed task."""
        self._begin("synchronize_stream", self.device.costs.synchronize)
        timeout = milliseconds(self.device, "synchronize_stream", timeout_ms)
        self.device.fail_if_injected("synchronize", self.owner)
        if not self.flags & _NOT_RUN_BY_HOST:
            self.drain("synchronize_stream", timeout)

    def set_failure_mode(self, *, stop: bool) -> None:
        """With `stop`, a failed task halts every stream of the context for good."""
        operation = "set_failure_mode"
        self._begin(operation, 0)
        default = self is self._context.default_stream
        if self._persistent or (default and not self.device.profile.default_stream_failure_mode):
            raise self.refuse(AclStatus.FEATURE_NOT_SUPPORT, operation, "takes no failure mode")
        if self.queue.stop_on_failure and not stop:
            raise self.refuse(AclStatus.FEATURE_NOT_SUPPORT, operation, "cannot leave stop mode")
        self.queue.stop_on_failure = stop

    def abort(self) -> None:
        """Stop the running task and drop the rest. Streams that wait on their records may hang."""
        self._begin("abort_stream", self.device.costs.synchronize)
        self.queue.drop_all(self._log("abort_stream", self.owner), AclStatus.STREAM_ABORT)

    def destroy(self, *, force: bool = False) -> None:
        """Wait for queued work, or with `force` drop it, and give the stream back."""
        self._begin("destroy_stream", self.device.costs.destroy_stream)
        if self is self._context.default_stream:
            problem = "is the default stream, which goes with its context"
            raise self.refuse(AclStatus.PARAM_INVALID, "destroy_stream", problem)
        if not force:
            self.await_queued()
        self.close()

    # The rest serves the runtime and the libraries on top of it.

    def await_queued(self) -> None:
        while self.queue.tasks:
            self._await(self.queue.tasks[-1], None)

    def close(self) -> None:
        if not self.live:
            return
        self.live = False
        del self._context.streams[self.id]
        self.device.used_streams -= 1
        last = self.queue.last
        step = self._log("destroy_stream", self.owner, after=last.end_step if last else NULL)
        self._engine.recorder["streams"].update(self.id, last_step=step)
        self.queue.drop_all(step, AclStatus.STREAM_ABORT)

    def drain(self, operation: str, timeout: int | None = None) -> None:
        queue = self.queue
        last = queue.last
        was_pending = last is not None and last.status == "pending"
        if last and not self._await(last, timeout):
            problem = "did not finish in time"
            raise self.refuse(AclStatus.STREAM_SYNC_TIMEOUT, operation, problem, "timeout")
        failed, queue.failed = self._context.stopped_by or queue.failed, None
        if failed:
            raise self._task_failure(operation, failed)
        if last and was_pending and last.status == "dropped":
            raise self.refuse(AclStatus.STREAM_ABORT, operation, "was aborted", "task")

    def begin_submission(self, operation: str, cost: int) -> None:
        """Pay for the call, wait for room in the queue, and check that the stream takes work."""
        self._begin(operation, cost)
        tasks, depth = self.queue.tasks, self.device.profile.queue_depth
        if len(tasks) >= depth:
            self._engine.wait_until(
                lambda: len(tasks) < depth,
                self.queue.slot_freed,
                "stream_space",
                f"room on {self.name}",
                device=self.device.id,
                ref=self.id,
            )
            self._begin(operation, 0)
        if failed := self._context.stopped_by:
            raise self._task_failure(operation, failed)

    def submit(
        self,
        task: Task,
        reads: Iterable[Block] = (),
        writes: Iterable[Block] = (),
        owner: str | None = None,
    ) -> Task:
        """Queue `task`. `begin_submission` must come just before."""
        if self._persistent:
            self._store()
            return task
        owner = owner or self.owner
        if self.device.faults:
            task.code = self.device.faults.strike("task", task.name, owner)
        if reads or writes:
            accesses = self._engine.recorder["accesses"]
            row = self._engine.recorder["tasks"].rows
            used = [(x.id, "read") for x in reads] + [(x.id, "write") for x in writes]
            for allocation, mode in used:
                accesses.add(task=row, allocation=allocation, mode=mode)
        return self.queue.submit(task, owner)

    def refuse(
        self, code: AclStatus, operation: str, problem: str, reason: str = "", cause: int = NULL
    ) -> AclError:
        return self.device.fail(
            code,
            operation,
            f"{self.name} {problem}",
            subject=self.owner,
            reason=reason,
            stream=self.id,
            cause=cause,
        )

    def _begin(self, operation: str, cost: int) -> None:
        engine = self._engine
        engine.spend(cost)
        if not self.live:
            raise self.refuse(AclStatus.INVALID_HANDLE, operation, "was destroyed")
        if (current := engine.current.device) != self.device.id:
            if current is None:
                raise self.refuse(AclStatus.CONTEXT_NULL, operation, "needs set_device first")
            problem = f"is on device {self.device.id}, but the thread is on device {current}"
            raise self.refuse(AclStatus.STREAM_CONTEXT, operation, problem)

    def _begin_event_call(self, operation: str, cost: int, event: Event) -> None:
        self.begin_submission(operation, cost)
        if not event.live:
            raise event.refuse(AclStatus.INVALID_HANDLE, operation, "was destroyed")
        if self._persistent and event.kind != "flag":
            problem = 'is not a "flag" event, as a model stream needs'
            raise event.refuse(AclStatus.FEATURE_NOT_SUPPORT, operation, problem)

    def _submit_event_task(self, kind: str, event: Event) -> Task | None:
        assert event.latch
        if self._persistent:
            self._store()
            return None
        return self.queue.submit(EventTask(kind, event, event.latch), self.owner, event.id)

    def _store(self) -> None:
        if self._stored >= self.device.profile.queue_depth:
            raise self.refuse(AclStatus.STREAM_TASK_FULL, "launch", "holds all the tasks it can")
        self._stored += 1

    def _await(self, task: Task, timeout: int | None) -> bool:
        finished = self._engine.wait_until(
            lambda: task.status != "pending",
            task.ended,
            "stream",
            self.name,
            device=self.device.id,
            ref=self.id,
            timeout=timeout,
        )
        if finished:
            self._log("synchronize", self.name, after=task.end_step)
        return finished

    def _task_failure(self, operation: str, failed: Task) -> AclError:
        assert failed.code
        problem = f"reports that the task {failed.name!r} failed"
        return self.refuse(failed.code, operation, problem, "task", failed.end_step)

    def _log(self, kind: str, subject: str, detail: str = "", after: int = NULL) -> int:
        return self._engine.log(
            kind, subject, device=self.device.id, stream=self.id, detail=detail, after=after
        )
