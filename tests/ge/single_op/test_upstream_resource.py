"""The situations of GE's own StreamResource unit tests."""

import pytest

import explorer as ex
from explorer.ge import Operator
from tests.ge.helpers import card, live


@pytest.fixture
def sim():
    return card("128 MiB")


def test_a_hundred_bytes_three_times_give_one_block(sim):
    resource = sim.ge.operators.resource()
    (block,) = {resource.malloc_memory(100).blocks[0] for _ in range(3)}
    assert block.live and block.requested == 100


def test_a_larger_request_resizes_the_one_block(sim):
    resource = sim.ge.operators.resource()
    assert [resource.malloc_memory(size).size for size in (10, 2048)] == [10, 2048]
    assert [purpose for _, purpose, _ in live(sim)] == ["shape buffer", "workspace"]


@pytest.mark.parametrize("operation", ["malloc", "memset"])
def test_a_failed_allocation_or_zeroing_leaves_no_block(sim, operation):
    resource = sim.ge.operators.resource()
    sim.acl.inject(operation)
    with pytest.raises(ex.AclError):
        resource.malloc_memory(100)
    assert [purpose for _, purpose, _ in live(sim)] == ["shape buffer"]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_cached_operator_needs_no_model_to_build(sim, dynamic):
    sim.ge.operators.run(operator := Operator("add", dynamic=dynamic))
    built = sim.ge.operators.resource().build_operator("add", None, dynamic=dynamic)
    assert built.definition is operator


@pytest.mark.parametrize("dynamic", [False, True])
def test_deleting_removes_the_entry_unless_synchronising_fails(sim, dynamic):
    operators = sim.ge.operators
    operators.run(Operator("add", dynamic=dynamic))
    sim.acl.inject("synchronize")
    with pytest.raises(ex.AclError):
        operators.delete("add")
    assert operators.resource().get_operator("add", dynamic=dynamic)
    operators.delete("add")
    assert operators.resource().get_operator("add", dynamic=dynamic) is None
