"""Tells a thread that polls in vain from one that is getting somewhere."""

from collections import Counter

from explorer.engine.threads import HostThread
from explorer.trace import Recorder

# A loop may give up by itself, so it gets this many polls before it counts as endless.
MAX_VAIN_POLLS = 10_000
POLLS_PER_TIMEOUT = 10
_POLLS_OF_A_LOOP = 3
_CHANGE_NOTHING = ("query", "sleep", "block", "resume", "error", "deadlock", "lock", "unlock")


class Polls:
    """Counts each thread's polls since the last log row that changed anything."""

    def __init__(self, recorder: Recorder) -> None:
        self._log = recorder["log"]
        self._change_nothing = {recorder.symbols[kind] for kind in _CHANGE_NOTHING}
        self._cells_seen = self._task_rows_seen = 0
        self._counts: Counter[object] = Counter()

    def count(self, thread: HostThread, polls: int) -> None:
        self._catch_up()
        self._counts[thread] += polls

    def is_looping(self, actor: object) -> bool:
        return self._counts[actor] >= _POLLS_OF_A_LOOP

    def is_stuck(self, thread: HostThread) -> bool:
        self._catch_up()
        return self._counts[thread] >= MAX_VAIN_POLLS

    def forget(self) -> None:
        self._counts.clear()

    def _catch_up(self) -> None:
        log = self._log
        task_rows = log.rows - len(log.cells) // log.width
        kinds = log.cells[self._cells_seen + log.offsets["kind"] :: log.width]
        if task_rows != self._task_rows_seen or not self._change_nothing.issuperset(kinds):
            self.forget()
        self._cells_seen, self._task_rows_seen = len(log.cells), task_rows
