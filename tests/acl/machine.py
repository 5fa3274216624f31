"""A bare runtime whose calls take no time, so that expected moments are sums of durations."""

from contextlib import contextmanager
from dataclasses import fields

import pytest

from explorer.acl import Costs, DeviceProfile, Runtime
from explorer.engine import Engine
from explorer.errors import AclError

FREE_CALLS = Costs(**{field.name: 0 for field in fields(Costs)})


def runtime(profile="910B4", *, devices=1, costs=FREE_CALLS, **figures):
    """On device 0, which has no overflow buffer unless one is asked for."""
    chip = DeviceProfile.of(profile, **{"overflow_buffer": 0} | figures)
    acl = Runtime(Engine(), [chip] * devices, costs)
    acl.set_device(0)
    return acl


def trace(acl):
    return acl.engine.recorder.snapshot(source="simulation")


def rows(frame, *columns):
    """The columns as a list of tuples, with None for what is missing."""
    cells = frame[list(columns)].astype(object)
    return list(cells.where(cells.notna(), None).itertuples(index=False, name=None))


def spans(acl):
    """The start and end of each task that is no record, wait or reset, by name."""
    tasks = trace(acl).tasks
    work = tasks[tasks.event.isna()]
    return {name: (start, end) for name, start, end in rows(work, "name", "start_ns", "end_ns")}


def finish(acl):
    acl.engine.wait_for_everything(lambda: acl.idle)


@contextmanager
def fails_with(code):
    with pytest.raises(AclError) as caught:
        yield caught
    assert caught.value.code == code
    assert caught.value.step is not None, "a failure is logged before it is raised"
