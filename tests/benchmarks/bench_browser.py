"""The dashboard in JupyterLab and Chromium at 1,000,000 log rows, beside a small trace."""

import pickle
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import explorer as ex
from tests.benchmarks import inputs
from tests.benchmarks.measuring import Figure
from tests.browser.lab import Lab, chromium, serve

# From a click in the page until the story, which is sent last, has changed and been painted.
STEP = """async () => {
    const story = document.querySelector(".npu-story"), before = story.innerHTML;
    const frame = () => new Promise(requestAnimationFrame);
    const start = performance.now();
    document.querySelector(".npu button[title^='Step forward']").click();
    while (story.innerHTML === before) await frame();
    await frame();
    return performance.now() - start;
}"""
# From a new range on the axis until the kernel's redrawn figure has been painted.
ZOOM = """async ([low, high]) => {
    const plot = document.querySelector(".npu-plot"), before = plot.data;
    const frame = () => new Promise(requestAnimationFrame);
    const start = performance.now();
    window.Plotly.relayout(plot, {"xaxis.range[0]": low, "xaxis.range[1]": high});
    while (plot.data === before) await frame();
    await frame();
    return performance.now() - start;
}"""
LOAD = """import pickle, pathlib, explorer as ex, explorer.widgets
trace = pickle.loads(pathlib.Path({!r}).read_bytes())"""
SHOW = (
    "import time; pathlib.Path('began').write_text(str(time.time())); ex.dashboard(trace, step={})"
)


def traces(folder):
    yield "baseline", ex.Scenario.load("async_serving").run()
    yield "serving", inputs.serving(1_000_000).run()
    inputs.write_snapshot(folder / "snapshot.pickle", 1_000_000)
    yield "snapshot", ex.open(folder / "snapshot.pickle")


def measure():
    with tempfile.TemporaryDirectory() as scratch, serve(scratch) as server:
        for name, trace in traces(Path(scratch)):
            path, steps = Path(scratch, "trace"), trace.steps
            path.write_bytes(pickle.dumps(trace))
            with chromium(shutil.which("chromium")) as browser:
                lab = Lab(server, browser)
                lab.run(LOAD.format(str(path)), SHOW.format(steps // 3))
                first = time.time() - float((server.root / "began").read_text())
                lab.page.wait_for_timeout(2000)
                step = [lab.page.evaluate(STEP) for _ in range(15)]
                windows = [(steps // 4, steps // 4 + steps // 3**n) for n in range(1, 6)]
                zoom = [lab.page.evaluate(ZOOM, window) for window in windows]
                lab.close()
            yield Figure(f"{name}, {steps:,} rows: first picture", first, "s", at_most=5)
            yield Figure("  median step", statistics.median(step), "ms", at_most=100)
            yield Figure("  median zoom", statistics.median(zoom), "ms", at_most=500)
