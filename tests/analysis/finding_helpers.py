"""What the tests of findings share."""

import explorer as ex
from explorer.errors import AclError
from explorer.units import MiB
from tests.analysis.runs import steps_of


def kinds(sim):
    return sim.trace.findings["kind"].tolist()


def only(sim, kind):
    """The one finding of this kind."""
    findings = sim.trace.findings
    (finding,) = findings[findings["kind"] == kind].itertuples()
    return finding


def step_of(sim, kind):
    return steps_of(sim.trace, kind)[0]


def bare(memory="1 GiB", **figures):
    """A device on which nothing is taken, and a block costs what is asked for."""
    return ex.Simulation({"memory": memory, "overflow_buffer": 0, "malloc_padding": 0, **figures})


class Pool:
    """Records a pool's rows at the places that a test chooses. Sizes and offsets are in MiB."""

    def __init__(self, sim, name="pool"):
        self.acl, self.name = sim.acl, name
        self.ledger = sim.acl.devices[0].ledger

    def segment(self, size):
        return self.acl.malloc(size * MiB, owner=self.name, backs=self.name)

    def place(self, parent, offset, size, owner="tensor", stream=None, backs=""):
        return self.ledger.open(
            0,
            "pool",
            self.name,
            address=parent.address + offset * MiB,
            size=size * MiB,
            requested=size * MiB,
            owner=owner,
            purpose="data",
            parent=parent,
            stream=stream and stream.id,
            backs=backs,
        )

    def free(self, block):
        self.ledger.close(block)

    def fail(self, size, stream=None):
        error = AclError(None, "alloc", "out of memory", "memory")
        on = {"stream": stream.id} if stream else {}
        return self.acl.engine.fail(
            error, "tensor", device=0, size=size * MiB, allocator=self.name, **on
        )
