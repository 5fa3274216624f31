"""`plan` on a static_op_mem.csv that holds several graphs."""

import json
from pathlib import Path

import pandas as pd

PROFILE = """Device_id,Op Name,Model Name,Graph ID,Node Index Start,Node Index End,Size(KB)
0,a,0,0,1,2,1
0,b,0,0,3,4,2
0,TOTAL,0,0,1,4294967295,3
0,a,0,1,1,2,4
0,b,0,1,2,3,1
"""


def test_each_graph_is_planned_and_the_largest_gives_the_headline(command):
    Path("static.csv").write_text(PROFILE)
    plan = json.loads(command("plan", "static.csv", "--json", "--out", "offsets.csv").out)
    assert (plan["graph"], plan["lower_bound_bytes"], plan["chosen_bytes"]) == ("1", 5120, 5120)
    assert [(x["graph"], x["chosen_bytes"]) for x in plan["graphs"]] == [("0", 2048), ("1", 5120)]
    offsets = pd.read_csv("offsets.csv")[["graph", "offset"]]
    assert offsets.to_numpy().tolist() == [[0, 0], [0, 0], [1, 0], [1, 4096]]
    assert "The largest, graph 1: 2 buffers" in command("plan", "static.csv").out


def test_one_graph_can_be_chosen(command):
    Path("static.csv").write_text(PROFILE)
    plan = json.loads(command("plan", "static.csv", "--json", "--graph", "0").out)
    assert (plan["chosen_bytes"], len(plan["graphs"])) == (2048, 1)
