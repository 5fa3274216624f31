const CONFIG = { displayModeBar: false, doubleClick: false, showTips: false };
const DRAG_PIXELS = 4;
const MARKS = { "triangle-down": "▼", x: "✖" };

// The kernel sends plotly.js once for the whole page. Nothing comes from the network.
function library(model) {
  if (window.npuExplorerPlotly) return window.npuExplorerPlotly;
  return new Promise((resolve) => {
    model.on("msg:custom", (_, buffers) => {
      const url = URL.createObjectURL(new Blob(buffers, { type: "text/javascript" }));
      window.npuExplorerPlotly ??= import(url).then(() => window.Plotly);
      resolve(window.npuExplorerPlotly);
    });
    model.send({ type: "library" });
  });
}

function child(parent, name, className, text = "") {
  const element = parent.appendChild(document.createElement(name));
  element.className = className;
  element.textContent = text;
  return element;
}

// Plotly's legend has a fixed height. This one wraps to fit.
function fillLegend(legend, data) {
  legend.replaceChildren();
  for (const { showlegend, name, fillcolor, line, marker } of data) {
    if (!showlegend) continue;
    const entry = child(legend, "span", "");
    const swatch = child(entry, "i", "", marker ? MARKS[marker.symbol] : "");
    if (marker) swatch.style.color = marker.color;
    else swatch.style.cssText = `background:${fillcolor ?? line.color};height:${line.width || 10}px`;
    entry.append(new DOMParser().parseFromString(name, "text/html").body.textContent);
  }
}

export default {
  render({ model, el }) {
    const legend = child(el, "div", "npu-legend");
    const area = child(el, "div", "npu-area");
    const plot = child(area, "div", "npu-plot");
    const cursor = child(area, "div", "npu-cursor");
    const reset = child(el, "button", "npu-reset", "Show all");
    const hint = child(el, "div", "npu-hint", "drag to zoom");
    let Plotly, pressed, listening;

    const frame = () => {
      const { margin, xaxis, height } = plot.layout;
      const [low, high] = xaxis.range;
      const pixel = (high - low) / (el.clientWidth - margin.l - margin.r);
      return { margin, low, high, pixel, bottom: height - margin.b };
    };

    const placeCursor = () => {
      if (!plot.layout) return;
      const { margin, low, high, pixel, bottom } = frame();
      const x = model.get("cursor");
      cursor.style.display = x < low || x > high ? "none" : "block";
      cursor.style.top = `${margin.t}px`;
      cursor.style.height = `${bottom - margin.t}px`;
      cursor.style.transform = `translateX(${margin.l + (x - low) / pixel}px)`;
    };

    const draw = async () => {
      if (!model.get("figure")) return;
      const { data, layout } = JSON.parse(model.get("figure"));
      area.style.height = `${layout.height}px`;
      fillLegend(legend, data);
      reset.hidden = !layout.meta.zoomed;
      hint.hidden = layout.meta.zoomed;
      if (!Plotly || !el.clientWidth) return;
      await Plotly.react(plot, data, { ...layout, width: el.clientWidth }, CONFIG);
      placeCursor();
      if (listening) return;
      listening = true;
      plot.on("plotly_relayout", (changes) => {
        if (!Object.keys(changes).some((key) => key.startsWith("xaxis.range"))) return;
        placeCursor();
        const { low, high } = frame();
        model.send({ type: "zoom", low, high });
      });
    };

    // Plotly reports clicks on data only, and covers the page while the button is down.
    plot.addEventListener("pointerdown", (event) => (pressed = event), true);
    const release = (event) => {
      const down = pressed;
      pressed = null;
      if (!down || down.button !== 0 || !plot.layout) return;
      if (Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > DRAG_PIXELS) return;
      const { margin, low, high, pixel, bottom } = frame();
      const box = area.getBoundingClientRect();
      const x = low + (event.clientX - box.left - margin.l) * pixel;
      const y = event.clientY - box.top;
      if (x >= low && x <= high && y >= margin.t && y <= bottom) {
        model.send({ type: "click", x, pixel });
      }
    };
    window.addEventListener("pointerup", release, true);
    const showAll = () => model.send({ type: "zoom" });
    reset.addEventListener("click", showAll);
    // No dblclick gets past plotly's cover, but the second press still carries its count.
    const secondPress = (event) => {
      if (event.detail !== 2) return;
      pressed = null;
      showAll();
    };
    plot.addEventListener("mousedown", secondPress, true);

    model.on("change:figure", draw);
    model.on("change:cursor", placeCursor);
    let width = 0;
    const observer = new ResizeObserver(() => {
      if (el.clientWidth !== width) draw();
      width = el.clientWidth;
    });
    observer.observe(el);
    library(model).then((loaded) => {
      Plotly = loaded;
      draw();
    });
    return () => {
      observer.disconnect();
      window.removeEventListener("pointerup", release, true);
      Plotly?.purge(plot);
    };
  },
};
