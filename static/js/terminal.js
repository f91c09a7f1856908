// The interactive console. docs/console.md describes the frames on its socket.
(() => {
  const FRAME_BYTES = 16 * 1024;
  // A browser takes all that it is sent, even while a hidden tab draws next to nothing.
  const MOST_UNDRAWN_BYTES = 8 * 2 ** 20;
  const [holder, state, note, again, size, reader] = ["", "-state", "-note", "-connect", "-size", "-reader"].map((part) =>
    document.getElementById(`terminal${part}`),
  );
  // At a line height of 1, some fonts lose their underscores.
  const terminal = new Terminal({ scrollback: 5000, fontSize: 14, lineHeight: 1.2, fontFamily: 'ui-monospace, "DejaVu Sans Mono", Consolas, monospace' });
  const fit = new FitAddon.FitAddon();
  let socket = null;
  let undrawn = 0;

  function show(word, tone, sentence) {
    state.textContent = word;
    state.className = `state tone-${tone}`;
    note.textContent = sentence;
  }

  function send(frame) {
    if (socket?.readyState === WebSocket.OPEN) socket.send(frame);
  }

  function type(bytes) {
    for (let at = 0; at < bytes.length; at += FRAME_BYTES) send(bytes.subarray(at, at + FRAME_BYTES));
  }

  function tellSize() {
    size.textContent = `${terminal.cols} columns, ${terminal.rows} rows.`;
    send(JSON.stringify({ type: "resize", cols: terminal.cols, rows: terminal.rows }));
  }

  function draw(bytes) {
    if (undrawn > MOST_UNDRAWN_BYTES) {
      note.textContent = "Some output came faster than this browser could draw it, and was skipped.";
      return;
    }
    undrawn += bytes.length;
    terminal.write(bytes, () => (undrawn -= bytes.length));
  }

  function ready({ kind, simulated }) {
    if (simulated) show("Simulated", "purple", "The host is simulated, so no real guest is behind this console.");
    else show("Connected", "green", kind === "vm" ? "Press Enter if you see no prompt." : "");
    tellSize();
  }

  function connect() {
    if (socket) return;
    let reason = "The connection was lost or refused.";
    again.hidden = true;
    show("Connecting", "gray", "");
    socket = new WebSocket(location.origin.replace("http", "ws") + holder.dataset.socket);
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => {
      if (typeof data !== "string") return draw(new Uint8Array(data));
      const notice = JSON.parse(data);
      if (notice.type === "ready") ready(notice);
      if (notice.type === "closed") reason = notice.detail;
    };
    socket.onclose = () => {
      socket = null;
      again.hidden = false;
      show("Closed", "amber", reason);
    };
    if (terminal.buffer.active.cursorX) terminal.write("\r\n");
    terminal.focus();
  }

  // False leaves the key to the browser.
  terminal.attachCustomKeyEventHandler((event) => {
    const copies = event.ctrlKey && event.key === "c" && terminal.hasSelection();
    if (copies && event.type === "keydown") setTimeout(() => terminal.clearSelection(), 100);
    return !copies && !(event.shiftKey && event.key === "Tab");
  });
  terminal.loadAddon(fit);
  terminal.open(holder);
  terminal.onData((text) => type(new TextEncoder().encode(text)));
  terminal.onBinary((text) => type(Uint8Array.from(text, (each) => each.charCodeAt(0))));
  terminal.onResize(tellSize);
  new ResizeObserver(() => fit.fit()).observe(holder);
  reader.addEventListener("change", () => (terminal.options.screenReaderMode = reader.checked));
  again.addEventListener("click", connect);
  // A page that the browser keeps for its Back button must not keep a shell.
  addEventListener("pagehide", () => socket?.close());
  fit.fit();
  connect();
})();
