import pytest

from explorer import InputError
from explorer.mindspore import KernelGraph
from explorer.units import GiB
from tests.mindspore.helpers import quirks, rows, start

NEVER = 9223372036854775807
NET = KernelGraph(
    "net",
    parameters={"w": 100},
    kernels=[
        {"name": "a", "inputs": "w", "outputs": {"h": 1000}},
        {"name": "b", "inputs": ["h", "w"], "outputs": {"y": 10}},
    ],
    outputs="y",
)


def written(ms, folder, name="memory_block.csv"):
    return (ms.write_tracker(folder) / name).read_text().splitlines()


def run(graph, **how):
    """Also gives the addresses of the first two blocks: the top two GiB of the arena."""
    sim, ms = start(vmm=False, max_device_memory="4 GiB")
    ms.run(graph, **how)
    base = rows(sim, layer="device")["address"].item()
    return sim, ms, base + 3 * GiB, base + 2 * GiB


def test_one_clock_stamps_tasks_allocations_and_frees(tmp_path):
    _, ms, weights, common = run(NET)
    # 1 Parameters, 2 w, 3 a, 4 h (1,536 padded), 5 b, 6 y, 7 h is freed.
    assert written(ms, tmp_path) == [
        "start_time_stamp,end_time_stamp,device_addr,stream_id,pool_type,size,actual_peak_memory,"
        "file_name,line_num,type,producer_task,task_name,node_name,graph_name,user_tasks,"
        "python_stack,",
        f"2,{NEVER},{weights:#x},0,Ascend,512,512,simulated,0,"
        "Weight,1,net,Parameters,kernel_graph_0,{3-5-},,",
        f"4,7,{common:#x},0,Ascend,1536,2048,simulated,0,Kernel,3,a,a,kernel_graph_0,{{5-}},,",
        f"6,{NEVER},{common + 1536:#x},0,Ascend,512,2560,simulated,0,"
        "Kernel,5,b,b,kernel_graph_0,{},,",
    ]
    assert written(ms, tmp_path, "task.csv") == [
        "time_stamp,task_name,node_name,graph_name,file_name,line_num,",
        "1,net,Parameters,kernel_graph_0,simulated,0,",
        "3,a,a,kernel_graph_0,simulated,0,",
        "5,b,b,kernel_graph_0,simulated,0,",
    ]


def cells(lines, *columns):
    return [[line.split(",")[column] for column in columns] for line in lines[1:]]


def test_a_kept_output_has_two_rows_and_planned_tensors_have_no_stamps(tmp_path):
    _, ms, _, common = run(NET, somas=True)
    # 3 SomasMemory, 4 its block (2,048 planned, padded again), 5 a, 6 b, 7 freed, 8 the keep.
    assert cells(written(ms, tmp_path), 0, 1, 2, 4, 5, 9)[1:] == [
        ["4", "7", hex(common), "Ascend", "2560", "Somas"],
        ["-1", "-1", hex(common + 512), "", "1000", "InSideSomas"],
        ["-1", "-1", hex(common), "", "10", "SomasOutput"],
        ["8", str(NEVER), hex(common), "Ascend", "512", "SomasOutput"],
    ]


def test_a_later_member_of_a_group_overwrites_an_older_rows_end(tmp_path):
    sim, ms = start(vmm=False)
    for block in [ms.allocate(1), ms.allocate(1)]:  # stamps 2 and 4, freed at 5 and 6
        ms.free(block)
    gather = {"name": "gather", "outputs": {"p": 1, "q": 1}, "communication": True}
    ms.run(KernelGraph(kernels=[gather]))  # 7 its task, 8 the group, 9 gather, 10 p, 11 q
    assert cells(written(ms, tmp_path), 0, 1, 5, 9) == [
        ["2", "5", "512", "Other"],
        ["4", "11", "512", "Other"],
        ["8", "10", "1024", "ContinuousMemory"],
    ]
    assert "overwrote" in quirks(sim)[0]


def test_the_bridge_adds_its_task_after_the_allocation(tmp_path):
    sim, ms = start()
    allocator = sim.acl.allocators.get(ms.register_allocator(3))
    allocator.alloc(allocator.obj, 1)
    assert cells(written(ms, tmp_path), 0, 3, 9, 10, 11, 12, 13) == [
        ["1", "3", "WorkSpace", "2", "AclWorkspace", "AclWorkspace", ""]
    ]


def test_a_name_neither_shifts_columns_nor_runs_as_a_formula(tmp_path):
    _, ms = start()
    ms.allocate(1, owner='=A1,"b"\nc')
    assert written(ms, tmp_path, "task.csv")[1:] == ["1,'=A1__b__c,'=A1__b__c,,simulated,0,"]


def test_a_real_capture_is_not_overwritten(tmp_path):
    _, ms = start()
    capture = "\n".join([*written(ms, tmp_path, "task.csv"), "1,a,a,g,kernel_actor.cc,7,"])
    (tmp_path / "task.csv").write_text(capture)
    with pytest.raises(InputError, match="would be overwritten"):
        ms.write_tracker(tmp_path)
    assert (tmp_path / "task.csv").read_text() == capture


def test_a_tilde_is_the_home_folder_and_a_number_is_no_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    _, ms = start()
    ms.write_tracker("~/tracker")
    assert (tmp_path / "home/tracker/task.csv").exists()
    with pytest.raises(InputError, match="5 is not a path"):
        ms.write_tracker(5)
