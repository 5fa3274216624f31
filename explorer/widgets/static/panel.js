export default {
  render({ model, el }) {
    // Only the panel scrolls: scrollIntoView would move the notebook too.
    const centre = () => {
      const current = el.querySelector(".npu-current");
      if (!current) return;
      const offset = current.getBoundingClientRect().top - el.getBoundingClientRect().top;
      el.scrollTop += offset - el.clientHeight / 2;
    };
    const show = () => {
      el.innerHTML = model.get("html");
      requestAnimationFrame(centre); // measuring lays the page out, and other panels follow
    };
    el.addEventListener("click", (event) => {
      const target = event.target.closest("[data-step], [data-pick]");
      if (!target) return;
      const { step, pick } = target.dataset;
      model.send(step ? { step: Number(step) } : { pick: Number(pick) });
    });
    model.on("change:html", show);
    // A tab has no height until it is chosen.
    const observer = new ResizeObserver(centre);
    observer.observe(el);
    show();
    return () => observer.disconnect();
  },
};
