from itertools import combinations, pairwise

import pytest
from hypothesis import given, settings

from explorer import InputError
from explorer.mindspore import KernelGraph
from explorer.units import MiB
from tests.mindspore.helpers import chain, descriptions, mib


def kernel(name, inputs=(), stream=0, size=4, **keys):
    return {"name": name, "inputs": inputs, "outputs": {name: mib(size)}, "stream": stream} | keys


def total(*kernels, **description):
    return KernelGraph(kernels=kernels, **description).plan().chosen_bytes / MiB


def test_a_chain_reuses_memory_and_its_output_lies_lowest():
    plan = chain(8, 4, 6, 1).plan()
    # The output opens a slab of 1 MiB that nothing else fits. Then come t0, shared with t2, and t1.
    assert plan.offsets == {"t3": 0, "t0": MiB, "t2": MiB, "t1": 9 * MiB}
    assert plan.merged_blocks == {0: MiB, MiB: 8 * MiB, 9 * MiB: 4 * MiB}
    assert (plan.lower_bound_bytes, plan.upper_bound_bytes) == (12 * MiB, 19 * MiB)
    assert plan.chosen_bytes == 13 * MiB


def test_tensors_on_unordered_streams_conflict_until_an_event_orders_them():
    assert total(kernel("a"), kernel("b")) == 4
    assert total(kernel("a"), kernel("b", stream=1)) == 8
    assert total(kernel("a"), kernel("b", stream=1, after="a")) == 4


def test_order_follows_a_path_through_a_third_stream():
    assert (
        total(kernel("a"), {"name": "m", "stream": 1, "after": "a"}, kernel("b", [], 2, after="m"))
        == 4
    )


@pytest.mark.parametrize(
    ("lifelong", "expected"),
    [({}, 4), ({"a": "end"}, 8), ({"a": "start"}, 4), ({"b": "start"}, 8), ({"b": "all"}, 8)],
)
def test_a_lifelong_tensor_conflicts_with_all_on_that_side(lifelong, expected):
    assert total(kernel("a"), kernel("b"), lifelong=lifelong) == expected


def test_a_tensor_that_lives_throughout_is_stacked_on_top():
    graph = KernelGraph(kernels=[kernel("a", size=9), kernel("b")], lifelong={"a": "all"})
    assert graph.plan().offsets == {"a": 4 * MiB, "b": 0}


def test_aliases_share_the_largest_size_and_all_conflicts():
    b = kernel("b", "a", size=6, in_place={"b": "a"})
    assert total(kernel("a"), b) == 6
    assert total(kernel("a"), b, kernel("c", "b")) == 10


def test_a_list_keeps_a_whole_member_clear_of_what_it_conflicts_with():
    first = {"name": "first", "outputs": {"big": mib(20)}}
    small = kernel("small", size=12)
    pair = {"name": "pair", "inputs": "small", "outputs": {"p": mib(1), "q": mib(2)}}
    plan = KernelGraph(kernels=[first, small, pair | {"communication": True}]).plan()
    assert plan.offsets == {"big": 0, "small": 0, "p": 12 * MiB, "q": 13 * MiB}
    assert plan.merged_blocks == {0: 20 * MiB}


@settings(max_examples=100)
@given(descriptions())
def test_tensors_that_may_be_live_together_never_overlap(description):
    kernels, before, latest = description["kernels"], [], {}
    writer, root, size, users = {}, {"w": "w", "x": "x"}, {}, {}
    for n, k in enumerate(kernels):
        edges = {writer[x] for x in k["inputs"] if x in writer} | {int(x[1:]) for x in k["after"]}
        edges |= {latest[k["stream"]]} if k["stream"] in latest else set()
        before.append(edges.union(*(before[m] for m in edges)))
        latest[k["stream"]] = n
        made = k["outputs"] | {f"k{n} workspace {i}": x for i, x in enumerate(k["workspace"])}
        for name, bytes in made.items():
            writer[name], root[name] = n, root.get(k.get("in_place", {}).get(name), name)
            size[root[name]] = max(size.get(root[name], 0), bytes + 32)
        for name in (*made, *k["inputs"]):
            users.setdefault(root[name], set()).add(n)
    kinds = description["lifelong"]
    to_end = {root[x] for x in description["outputs"]} | {x for x in kinds if kinds[x] != "start"}

    def precedes(a, b):
        return a not in to_end and kinds.get(b, "end") == "end" and users[a] <= before[writer[b]]

    plan = KernelGraph.of(description).plan()
    assert set(plan.offsets) == set(size) - {"w", "x"}
    assert plan.lower_bound_bytes <= plan.best_bytes <= plan.chosen_bytes
    for at, top in ((plan.offsets, plan.chosen_bytes), (plan.best_offsets, plan.best_bytes)):
        assert all(at[x] + size[x] <= top for x in at)
        for a, b in combinations(at, 2):
            if not (precedes(a, b) or precedes(b, a)):
                assert at[a] + size[a] <= at[b] or at[b] + size[b] <= at[a]
        for k in filter(lambda k: k.get("communication"), kernels):
            for a, b in (*pairwise(k["inputs"]), *pairwise(k["outputs"])):
                assert at[b] - at[a] == -(-size[a] // 512) * 512


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({}, "needs kernels"),
        ({"kernel": []}, "did you mean 'kernels'"),
        ({"kernels": {"name": "a"}}, "not a list of kernels"),
        ({"kernels": [{}]}, "number 1: a kernel needs a name"),
        ({"kernels": [{"name": "a", "output": {}}]}, "'a': unknown kernel key 'output'"),
        ({"kernels": [{"name": "a", "outputs": ["x"]}]}, "does not map names to sizes"),
        ({"kernels": [{"name": "a", "outputs": {"x": "4 G"}}]}, "outputs: x: size '4 G'"),
        ({"kernels": [{"name": "a", "flops": "many"}]}, "flops: 'many'"),
        ({"kernels": [kernel("a", stream=64)]}, "above the limit of 63"),
        ({"kernels": [kernel("a"), {"name": "a"}]}, "another kernel has this name"),
        ({"kernels": [kernel("a")], "inputs": {"a": 1}}, "defined twice"),
        ({"kernels": [kernel("a", "b"), kernel("b")]}, "used before 'b' has made it"),
        ({"kernels": [kernel("a", after="a")]}, "unknown earlier kernel"),
        ({"kernels": [kernel("a")], "outputs": "aa"}, "did you mean 'a'"),
        ({"kernels": [kernel("a"), kernel("b", in_place={"b": "a"})]}, "not one of the kernel's"),
        ({"kernels": [kernel("a"), kernel("b", ["a", "a"], communication=True)]}, "already in"),
        ({"transformer": {"layers": 2}}, "needs hidden, batch, sequence"),
        ({"transformer": {}}, "needs layers"),
        ({"transformer": {"layers": 10**6}}, "above the limit of 256"),
    ],
)
def test_a_bad_description_names_its_place_and_cause(description, message):
    with pytest.raises(InputError, match=message):
        KernelGraph.of(description)
