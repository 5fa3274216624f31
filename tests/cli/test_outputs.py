"""Bad output paths are refused before the work, and no finished work is lost."""

import json
import os
import signal
from contextlib import nullcontext
from pathlib import Path

import pytest

import explorer as ex

FILES = {
    "s.yaml": "models: [{name: a, weights: 1}]\ntraffic: {log: requests.csv}",
    "requests.csv": "time_ms,model\n0,a\n",
    "life.csv": "id,lower,upper,size\na,0,2,100\n",
    "pool.pickle": "never read",
}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run s.yaml --out life.csv/run", "life.csv/run: cannot write the export"),
        ("run s.yaml --out .", ".: requests.csv is not part of an earlier export"),
        ("run s.yaml --chrome-trace folder", "folder: cannot write there: it is a folder"),
        ("run s.yaml --snapshot pipe", "pipe: cannot write there: it is not a regular file"),
        ("run s.yaml --chrome-trace x --snapshot ./x", "x: another output goes there"),
        ("run s.yaml --out new --chrome-trace new/manifest.json", "new/manifest.json: the export"),
        ("run s.yaml --out new --device 1", "--device: there is no device 1"),
        ("report s.yaml --out life.csv/a/page.html", "life.csv/a/page.html: cannot write there"),
        ("report s.yaml --out s.yaml", "s.yaml: that is the input"),
        ("sweep s.yaml --seeds 2 --out life.csv/grid.csv", "life.csv/grid.csv: cannot write"),
        ("sweep s.yaml --seeds 2 --out requests.csv", "requests.csv: that is the input"),
        ("inspect pool.pickle --scenario folder", "folder: cannot write there"),
        ("replay pool.pickle --out life.csv", "life.csv: cannot write the export"),
        ("plan life.csv --out ./life.csv", "life.csv: that is the input"),
        ("compare s.yaml absent", "absent: there is no such file"),
        ("compare s.yaml --set sede=1", "setting sede: unknown key"),
    ],
)
def test_a_bad_argument_is_refused_before_the_work(command, monkeypatch, line, message):
    for name, text in FILES.items():
        Path(name).write_text(text)
    Path("folder").mkdir()
    os.mkfifo("pipe")
    monkeypatch.setattr(ex.Scenario, "simulate", lambda *_, **__: pytest.fail("it ran"))
    status, out, err = command(*line.split())
    assert (status, out) == (2, "") and err.startswith(f"error: {message}")
    assert {path.name for path in Path().iterdir()} == {*FILES, "folder", "pipe"}
    assert {name: Path(name).read_text() for name in FILES} == FILES


def test_an_output_that_fails_late_costs_neither_the_others_nor_the_summary(command):
    command("run", "three_models", "--out", "run")
    # The trace has no pool to make a snapshot of.
    status, out, err = command("inspect", "run", "--snapshot", "p", "--scenario", "new/s.yaml")
    assert status == 2 and "pool" in err.splitlines()[-1]
    assert "Evictions (2)" in out and "name: chat" in Path("new/s.yaml").read_text()


@pytest.fixture
def ctrl_c_after_the_first_leak(monkeypatch):
    def interrupt(done, total):
        if done == 3:  # the model, its load and the leak
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("explorer.cli.scenarios.progress_bar", lambda _: nullcontext(interrupt))


def test_an_interrupted_run_still_writes_its_trace(command, ctrl_c_after_the_first_leak):
    status, out, _ = command("run", "leak", "--out", "trace")
    assert status == 130 and "Interrupted" in out
    assert (ex.open("trace").allocations.owner == "server").sum() == 1


def test_an_interrupted_report_still_writes_its_page(command, ctrl_c_after_the_first_leak):
    assert command("report", "Leak", "--out", "page.html").status == 130
    assert "Interrupted before the end" in Path("page.html").read_text("utf-8")


def test_a_replay_interrupted_in_its_advice_still_shows_its_check(command, monkeypatch):
    ex.whatif.simulated_snapshot("pool.pickle")
    monkeypatch.setattr(ex.whatif, "recommend", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    status, out, _ = command("replay", "pool.pickle", "--json")
    result = json.loads(out)
    assert (status, result["recommendation"]) == (130, None)
    assert result["addresses_matched"] == result["addresses_total"] > 0
