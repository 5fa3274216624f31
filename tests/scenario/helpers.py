"""Short ways to run a scenario and read its trace."""

from pathlib import Path
from textwrap import dedent

import pytest

from explorer.errors import InputError
from explorer.scenario import Scenario

MS = 10**6
VERSION_1 = Path(__file__).parent / "fixtures" / "version_1.yaml"
MODELS = """\
models:
  - {name: a, weights: 1 MiB, features: 1 MiB, run_time: 10 ms}
  - {name: b, weights: 1 MiB, features: 1 MiB, run_time: 20 ms}
"""


def scenario(*parts):
    return Scenario.from_yaml("".join(dedent(part) for part in parts), "s.yaml")


def run(*parts):
    return scenario(*parts).run()


def refusal(*parts, kind=InputError):
    with pytest.raises(kind) as raised:
        scenario(*parts)
    return str(raised.value)


def evictions(trace):
    evicted = trace.decisions.query("role == 'evicted'")
    return list(zip(evicted.term, evicted.resource, strict=True))


def failures(trace):
    errors = trace.errors[~trace.errors.handled]
    return list(zip(errors.operation, errors.reason, strict=True))


def rows(trace, kind):
    return trace.log[trace.log.kind == kind]
