// <heat-map data-href="/open/host/" data-values='[{"name": zone, "hosts": [name], "loads": [percent]}]'>
// A load of -1 is a host that takes no work. It is drawn on a canvas because 10,000 elements would make each update slow.
customElements.define(
  "heat-map",
  class extends HTMLElement {
    static observedAttributes = ["data-values"];
    // The highest load of each band, its name, and its colour in light and in dark.
    static BANDS = [
      [0, "Empty", "#e3ebf5", "#243247"],
      [25, "To 25%", "#b6d4f4", "#214c7d"],
      [50, "To 50%", "#78b0ec", "#2468b3"],
      [75, "To 75%", "#2f86e0", "#3d90e8"],
      [90, "To 90%", "#14569f", "#93c5fa"],
      [100, "To 100%", "#e8a013", "#e8a013"],
      [Infinity, "Over capacity", "#e04545", "#e04545"],
      [-1, "Takes no work", "#7c8797", "#69727f"],
    ];
    static HEADING = 24;

    connectedCallback() {
      const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
      this.canvas = make("canvas", { tabIndex: 0, role: "application", ariaLabel: this.dataset.label });
      this.tip = make("div", { className: "heat-tip", role: "status" });
      this.key = make("div", { className: "heat-key" });
      this.replaceChildren(this.canvas, this.tip, this.key);
      this.current = -1;
      this.canvas.onpointermove = (event) => this.point(this.cellAt(event));
      this.canvas.onpointerleave = this.canvas.onblur = () => this.point(-1);
      this.canvas.onclick = (event) => this.open(this.cellAt(event));
      this.canvas.onkeydown = (event) => this.press(event);
      this.redraw = () => this.draw();
      this.sizes = new ResizeObserver(() => this.width === this.clientWidth || requestAnimationFrame(this.redraw));
      this.draw();
      this.sizes.observe(this);
      addEventListener("themechange", this.redraw);
    }

    disconnectedCallback() {
      this.sizes.disconnect();
      removeEventListener("themechange", this.redraw);
    }

    attributeChangedCallback() {
      if (this.canvas) this.draw();
    }

    draw() {
      const { BANDS, HEADING } = this.constructor;
      const zones = JSON.parse(this.dataset.values);
      const shade = document.documentElement.dataset.bsTheme === "dark" ? 3 : 2;
      const count = zones.reduce((sum, zone) => sum + zone.hosts.length, 0);
      this.width = this.clientWidth;
      this.step = Math.max(5, Math.min(36, Math.floor(Math.sqrt((this.width * 240) / (count || 1)))));
      // In a small fleet, slightly smaller squares can give each zone one row.
      const oneRow = Math.floor(this.width / Math.max(...zones.map((zone) => zone.hosts.length)));
      if (oneRow >= 20) this.step = Math.min(this.step, oneRow);
      this.across = Math.max(1, Math.floor(this.width / this.step));
      const heightOf = (zone) => HEADING + Math.ceil(zone.hosts.length / this.across) * this.step + 4;
      const height = zones.reduce((sum, zone) => sum + heightOf(zone), 0);
      Object.assign(this.canvas, { width: this.width * devicePixelRatio, height: height * devicePixelRatio });

      const pen = this.canvas.getContext("2d");
      const { color, fontFamily } = getComputedStyle(this);
      const side = this.step - Math.ceil(this.step / 10);
      pen.scale(devicePixelRatio, devicePixelRatio);
      pen.font = `500 12px ${fontFamily}`;
      this.cells = [];
      let top = 0;
      for (const zone of zones) {
        pen.fillStyle = color;
        pen.fillText(`${zone.name} · ${zone.hosts.length.toLocaleString("en")}`, 0, top + 16);
        zone.hosts.forEach((name, index) => {
          const load = zone.loads[index];
          const x = (index % this.across) * this.step;
          const y = top + HEADING + Math.floor(index / this.across) * this.step;
          pen.fillStyle = (load < 0 ? BANDS.at(-1) : BANDS.find(([highest]) => load <= highest))[shade];
          pen.beginPath();
          pen.roundRect(x, y, side, side, side / 7);
          pen.fill();
          this.cells.push({ name, load, x, y });
        });
        top += heightOf(zone);
      }
      this.key.replaceChildren(
        ...BANDS.map((band) => {
          const [entry, swatch] = [document.createElement("span"), document.createElement("i")];
          swatch.style.background = band[shade];
          entry.append(swatch, band[1]);
          return entry;
        }),
      );
      this.point(this.current);
    }

    cellAt({ offsetX, offsetY }) {
      const within = (start, at) => start <= at && at < start + this.step;
      return this.cells.findIndex(({ x, y }) => within(x, offsetX) && within(y, offsetY));
    }

    point(index) {
      const cell = this.cells[index];
      this.current = index;
      this.tip.textContent = cell ? `${cell.name}: ${cell.load < 0 ? "takes no work" : `${cell.load}% used`}` : "";
      if (!cell) return;
      this.tip.style.left = `${Math.max(0, Math.min(cell.x, this.width - this.tip.offsetWidth))}px`;
      this.tip.style.top = `${cell.y + this.step + 2}px`;
    }

    open(index) {
      const cell = this.cells[index];
      if (cell) location.assign(`${this.dataset.href}?name=${encodeURIComponent(cell.name)}`);
    }

    press(event) {
      const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.across, ArrowDown: this.across }[event.key];
      if (event.key === "Enter") this.open(this.current);
      if (!move) return;
      event.preventDefault();
      this.point(Math.max(0, Math.min(this.cells.length - 1, this.current + move)));
    }
  },
);
