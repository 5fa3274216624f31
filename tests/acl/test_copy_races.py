import pytest

import explorer as ex


@pytest.mark.parametrize("freed", ["source", "destination", None])
def test_a_blocking_copy_within_a_device_uses_both_of_its_blocks(freed):
    sim = ex.Simulation()
    blocks = {name: sim.acl.malloc(8, owner=name) for name in ("destination", "source")}
    if freed:
        sim.acl.free(blocks[freed])
    sim.acl.memcpy(*blocks.values())
    findings = sim.trace.findings
    assert findings["kind"].tolist() == (["use_after_free"] if freed else [])
    assert all(f"of {freed!r}" in message for message in findings["message"])
