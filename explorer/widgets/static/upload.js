const PIECE_BYTES = 4 * 2 ** 20;

export default {
  render({ model, el }) {
    const view = Math.random();
    const input = Object.assign(document.createElement("input"), { type: "file", hidden: true });
    const button = Object.assign(document.createElement("button"), {
      className: "jupyter-widgets jupyter-button widget-button",
      textContent: "Upload…",
      title: "Open a file from this computer",
    });
    el.append(input, button);
    let file;
    const send = async (offset) => {
      const piece = await file.slice(offset, offset + PIECE_BYTES).arrayBuffer();
      model.send({ view, name: file.name, size: file.size, offset }, undefined, [piece]);
    };
    button.addEventListener("click", () => input.click());
    input.addEventListener("change", async () => {
      [file] = input.files;
      if (file) await send(0);
      input.value = ""; // so that the same file can be chosen again
    });
    model.on("msg:custom", (message) => message.view === view && send(message.offset));
  },
};
