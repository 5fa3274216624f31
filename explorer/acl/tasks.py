"""The device's side of a stream: a queue of tasks that run one after another."""

from collections import deque
from collections.abc import Callable

from explorer.acl.device import Context, Device
from explorer.acl.status import AclStatus
from explorer.engine import Signal
from explorer.trace import NULL

_NO_THREAD = 0
_END_KINDS = {"done": "task_end", "failed": "task_failed", "dropped": "task_dropped"}


class Task:
    """Work submitted to a stream. `id` is its row of the tasks frame."""

    __slots__ = (
        "after",
        "code",
        "cores",
        "duration",
        "end_ns",
        "end_step",
        "ended",
        "id",
        "kind",
        "kind_symbol",
        "name",
        "name_symbol",
        "on_end",
        "start_step",
        "status",
        "stream",
        "submit_step",
    )

    def __init__(self, kind: str, name: str, duration: int = 0, cores: int = 0) -> None:
        self.kind = kind
        self.name = name
        self.duration = duration
        self.cores = cores
        self.status = "pending"  # then done, failed or dropped
        self.code: AclStatus | None = None  # what it fails with
        self.id = self.stream = self.kind_symbol = self.name_symbol = NULL
        self.submit_step = self.start_step = self.end_step = self.end_ns = NULL
        self.after = NULL  # the row on another stream or thread that let it end
        self.ended: Signal = []
        self.on_end: Callable[[Task], None] | None = None

    def begin(self, queue: "TaskQueue") -> bool:
        """Start at the head of `queue`. Return False to hold it up until `queue.release()`."""
        return True

    def finish(self, queue: "TaskQueue") -> None:
        """Take effect. Called once `status` is set, also for a task that was dropped unstarted."""


class TaskQueue:
    """Runs a stream's tasks from the engine's agenda, without a thread of its own.

    Every task passes through here, so rows are packed in place, in the order of their schema.
    """

    def __init__(self, device: Device, context: Context, stream: int) -> None:
        self.device = device
        self.engine = device.engine
        self.context = context
        self.stream = stream
        self.token = 0
        self.tasks: deque[Task] = deque()  # the head has started, or is waiting for cores
        self.last: Task | None = None
        self.failed: Task | None = None  # the first failure since the last synchronise
        self.stop_on_failure = False
        self.slot_freed: Signal = []
        self._log = self.engine.recorder["log"]
        self._table = self.engine.recorder["tasks"]
        self._start_cell = self._table.offsets["start_step"]
        self._end_cell = self._table.offsets["end_step"]
        self._status_cell = self._table.offsets["status"]
        symbols = self.engine.symbols
        self._submit_symbol, self._pending_symbol = symbols["submit"], symbols["pending"]
        self._start_symbol = symbols["task_start"]
        self._end_symbols = {x: (symbols[kind], symbols[x]) for x, kind in _END_KINDS.items()}

    def submit(self, task: Task, owner: str, event: int = NULL) -> Task:
        engine, log, table, tasks = self.engine, self._log, self._table, self.tasks
        symbols, thread = engine.symbols, engine.current
        device = self.device.id
        stream = task.stream = self.stream
        kind = task.kind_symbol = symbols[task.kind]
        name = task.name_symbol = symbols[task.name]
        row = task.id = table.rows
        step = task.submit_step = log.rows
        log.cells.frombytes(
            log.pack(
                engine.now,
                device,
                thread.symbol,
                stream,
                self._submit_symbol,
                name,
                row,
                NULL,
                kind,
                thread.cause,
                NULL,
            )
        )
        log.rows = step + 1
        table.cells.frombytes(
            table.pack(
                device,
                stream,
                kind,
                name,
                symbols[owner],
                event,
                self._pending_symbol,
                step,
                NULL,
                NULL,
            )
        )
        table.rows = row + 1
        self.last = task
        tasks.append(task)
        if len(tasks) == 1:
            self._start_next()
        return task

    def release(self) -> None:
        """End the task that is holding up the stream."""
        self.token += 1
        self.engine.schedule(self, 0)

    def resume(self) -> None:
        task = self.tasks.popleft()
        if task.code:
            self._fail(task)
        else:
            self._end(task, "done")
        if self.tasks:
            self._start_next()

    def drop_all(self, cause: int, code: AclStatus, *, spare_running: bool = False) -> None:
        """Abandon the tasks. Those who synchronise on them get `code`."""
        tasks, kept = self.tasks, None
        if spare_running and tasks and tasks[0].duration and tasks[0].start_step != NULL:
            kept = tasks.popleft()
        else:
            self.token += 1
            if self in self.device.waiting_for_cores:
                self.device.waiting_for_cores.remove(self)
        while tasks:
            task = tasks.popleft()
            task.code = code
            self._end(task, "dropped", cause)
        if kept:
            tasks.append(kept)
        self._hand_out_cores()

    def _start_next(self, has_cores: bool = False) -> None:
        """Start the head, and the tasks after it for as long as they take no time."""
        engine, log, table, tasks = self.engine, self._log, self._table, self.tasks
        while tasks:
            task = tasks[0]
            if task.cores and not has_cores:
                self.device.waiting_for_cores.append(self)
                self._hand_out_cores()
                return
            step = task.start_step = log.rows
            log.cells.frombytes(
                log.pack(
                    engine.now,
                    self.device.id,
                    _NO_THREAD,
                    self.stream,
                    self._start_symbol,
                    task.name_symbol,
                    task.id,
                    NULL,
                    task.kind_symbol,
                    task.submit_step,
                    task.submit_step,
                )
            )
            log.rows = step + 1
            table.cells[task.id * table.width + self._start_cell] = step
            if type(task) is not Task and not task.begin(self):
                return
            if task.duration or task.code or task.cores:
                engine.schedule(self, task.duration)
                return
            self._end(tasks.popleft(), "done")

    def _end(self, task: Task, status: str, cause: int = NULL) -> None:
        engine, log, table, after = self.engine, self._log, self._table, task.after
        kind, status_symbol = self._end_symbols[status]
        task.status = status
        task.end_ns = engine.now
        if cause == NULL:
            cause = task.start_step if after == NULL else after
        step = task.end_step = log.rows
        log.cells.frombytes(
            log.pack(
                engine.now,
                self.device.id,
                _NO_THREAD,
                self.stream,
                kind,
                task.name_symbol,
                task.id,
                NULL,
                task.kind_symbol,
                cause,
                after,
            )
        )
        log.rows = step + 1
        row = task.id * table.width
        table.cells[row + self._end_cell] = step
        table.cells[row + self._status_cell] = status_symbol
        if type(task) is not Task:
            task.finish(self)
        if task.on_end:
            task.on_end(task)
        if task.ended:
            engine.notify(task.ended)
        if self.slot_freed:
            engine.notify(self.slot_freed)
        if task.cores and task.start_step != NULL:
            self.device.used_cores -= task.cores
            self._hand_out_cores()

    def _hand_out_cores(self) -> None:
        device, line = self.device, self.device.waiting_for_cores
        while line and not self.context.stopped_by:
            task = line[0].tasks[0]
            if device.used_cores + task.cores > device.profile.cube_cores:
                return
            device.used_cores += task.cores
            line.popleft()._start_next(has_cores=True)

    def _fail(self, task: Task) -> None:
        assert task.code
        self.failed = self.failed or task
        stops = self.stop_on_failure and not self.context.stopped_by
        if stops:  # first, so that the task's cores start nothing more
            self.context.stopped_by = task
        self._end(task, "failed")
        if stops:
            for stream in self.context.streams.values():
                stream.queue.drop_all(task.end_step, task.code, spare_running=True)
