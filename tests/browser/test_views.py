"""The address map and the timeline in real JupyterLab."""

from playwright.sync_api import expect

# The pool's 8 GiB hold 1 GiB each of "t0" to "t5", from the bottom up.
PROGRAM = """
import explorer as ex
from explorer.mindspore import MindSpore
sim = ex.Simulation("910B4")
ms = MindSpore(sim.acl, vmm=False, max_device_memory="20 GiB", mempool_block_size="8 GiB")
for n in range(6):
    ms.allocate("1 GiB", owner=f"t{n}")
producer, consumer = sim.acl.create_stream("in"), sim.acl.create_stream("out")
ready = sim.acl.create_event("ready")
producer.launch("produce", "1 ms")
producer.record(ready)
consumer.wait(ready)
consumer.synchronize()
ex.dashboard(sim)
"""


def test_a_block_of_the_zoomed_map_is_identified_and_a_wait_has_its_arrow(lab):
    page = lab.page
    lab.run(PROGRAM)
    expect(page.locator(".npu-strip")).to_contain_text("6.0 GiB in use, 2.0 GiB idle")
    # One line, with a dot at the record and a head at the wait.
    arrows = page.locator(".npu-plot .scatterlayer .trace", has=page.locator(".point"))
    expect(arrows.locator(".js-line")).to_have_count(1)
    assert arrows.locator(".js-line").bounding_box()["height"] > 10  # it crosses to the next lane

    page.locator(".npu-map").scroll_into_view_if_needed()
    area = page.locator(".npu-plot .nsewdrag").nth(1).bounding_box()

    def at(across, up):
        return area["x"] + area["width"] * across, area["y"] + area["height"] * (1 - up)

    lab.drag(at(0.2, 2 / 8), at(0.95, 5 / 8))
    expect(page.locator(".npu-reset")).to_be_visible()
    assert [round(edge) for edge in lab.plot("plot.layout.yaxis2.range")] == [2, 5]
    page.wait_for_timeout(500)  # or the next press would count as a double click
    page.mouse.click(*at(0.9, 0.85))
    expect(page.locator(".npu-block b")).to_have_text("t4")
    expect(page.locator(".npu-outline")).to_be_visible()
    page.locator(".npu-block a").first.click()
    expect(page.locator(".npu-story h4")).to_contain_text("“t4” takes 1.0 GiB")
    assert not lab.errors


def test_tabs_keep_their_titles_and_fit_when_the_scenario_changes(lab):
    lab.run("import explorer as ex\nex.dashboard('async_serving', step=637)")
    for title in ("Requests", "Latency"):
        lab.open_tab(title)
        sheet = lab.page.locator(".npu-sheet:visible")
        expect(sheet).to_contain_text("Time spent")
        expect(sheet.locator(".npu-split").first).to_be_visible()
        bar, box = sheet.locator(".npu-split").first.bounding_box(), sheet.bounding_box()
        assert bar["x"] + bar["width"] <= box["x"] + box["width"]
    lab.choose("npu-scenario", "Out of memory with 21 GiB idle")
    titles = ["Log", "Memory", "Allocations", "Streams", "Findings (1)"]
    expect(lab.page.locator(".npu-tabs .lm-TabBar-tab")).to_have_text(titles)
