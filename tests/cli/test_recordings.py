"""plan, replay and explain, and what inspect can save."""

import io
import json
import sys

import pandas as pd
import pytest

import explorer as ex

LIFETIMES = "id,lower,upper,size\na,0,2,100\nb,1,3,50\nc,2,4,100\n"
FRAGMENTED = (
    "RuntimeError: NPU out of memory. Tried to allocate 2.00 GiB (NPU 0; 60.96 GiB total capacity; "
    "55.91 GiB already allocated; 55.91 GiB current active; 1.80 GiB free; "
    "58.73 GiB reserved in total by PyTorch)"
)


def as_json(result):
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_plan_reuses_the_memory_of_a_buffer_that_has_ended(command, tmp_path):
    (tmp_path / "life.csv").write_text(LIFETIMES)
    plan = as_json(command("plan", "life.csv", "--json", "--out", "offsets.csv"))
    assert [plan[f"{key}_bytes"] for key in ("lower_bound", "best", "chosen")] == [150] * 3
    assert pd.read_csv("offsets.csv")["offset"].tolist() == [0, 100, 0]
    assert "250 B" in command("plan", "life.csv").out


def test_plan_gives_upstreams_figures_for_a_real_set(command, samples):
    plan = as_json(command("plan", samples / "lifetimes" / "D.csv", "--json"))
    sizes = [plan[f"{key}_bytes"] for key in ("lower_bound", "best", "chosen")]
    assert sizes == [986_112, 1_292_288, 1_334_272]


@pytest.mark.parametrize(
    ("name", "conf", "peak"),
    [
        ("snapshot_expandable.pkl", "expandable_segments:False", 662_700_032),
        ("snapshot_with_empty_cache.pkl", "expandable_segments:True", 643_825_664),
    ],
)
def test_a_blind_prediction_equals_the_other_real_run(command, samples, name, conf, peak):
    path = samples / "torch_npu_snapshot" / name
    result = as_json(command("replay", path, "--conf", conf, "--json"))
    assert (result["addresses_matched"], result["addresses_total"]) == (2899, 2899)
    assert result["peak_reserved_bytes"] == peak


def test_replay_recommends_a_line_to_paste(command, samples):
    out = command("replay", samples / "torch_npu_snapshot" / "snapshot_with_empty_cache.pkl").out
    assert "2,899 of 2,899 addresses (100.0%)" in out
    assert "export PYTORCH_NPU_ALLOC_CONF=expandable_segments:True" in out


def test_a_pool_saved_as_a_snapshot_replays_and_fails_on_a_small_card(command):
    ex.whatif.simulated_snapshot("pool.pickle")
    assert command("inspect", "pool.pickle", "--snapshot", "again.pickle").status == 0
    result = command("replay", "again.pickle", "--memory", "2 MiB", "--no-advice")
    assert result.status == 0
    assert "(100.0%)" in result.out
    assert "First failure" in result.out


def test_explain_reads_a_file_or_standard_input(command, tmp_path, monkeypatch):
    (tmp_path / "error.txt").write_text(FRAGMENTED, encoding="utf-8-sig")
    assert as_json(command("explain", "error.txt", "--json"))["verdict"] == "fragmented"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FRAGMENTED.encode())))
    assert command("explain", "-").out.startswith("fragmented: ")


def test_the_models_of_a_trace_become_a_scenario(command):
    command("run", "three_models", "--out", "run", "--chrome-trace", "timeline.json")
    assert command("inspect", "run", "--scenario", "again.yaml").status == 0
    names = [model["name"] for model in as_json(command("run", "again.yaml", "--json"))["models"]]
    assert names == ["chat", "vision", "speech"]
    assert pd.read_json("timeline.json", typ="series")["traceEvents"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["plan", "absent.csv"], "absent.csv: No such file"),
        (["plan", "error.txt"], "no column 'id'"),
        (["explain", "absent.txt"], "absent.txt: No such file"),
        (["explain", "wide.txt"], "not UTF-8"),
        (["replay", "error.txt"], "error.txt"),
        (["replay", "error.txt", "--memory", "4G"], "--memory: size '4G' is ambiguous"),
    ],
)
def test_bad_input_gets_one_message(command, tmp_path, arguments, cause):
    (tmp_path / "error.txt").write_text(FRAGMENTED)
    (tmp_path / "wide.txt").write_text(FRAGMENTED, encoding="utf-16")
    result = command(*arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err
