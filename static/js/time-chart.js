// <time-chart data-values='{"times": [seconds], "series": [{"label", "color", "values", "shape"}], "unit"}'>
// A shape is "bars", "steps", "line" or "dashes". Only a line is drawn across missing values.
customElements.define(
  "time-chart",
  class extends HTMLElement {
    static observedAttributes = ["data-values"];
    static HEIGHT = 165;

    connectedCallback() {
      this.rebuild = () => this.build();
      this.sizes = new ResizeObserver(() => this.plot.setSize(this.size()));
      this.build();
      this.sizes.observe(this);
      addEventListener("themechange", this.rebuild);
    }

    disconnectedCallback() {
      this.sizes.disconnect();
      this.plot.destroy();
      this.plot = null;
      removeEventListener("themechange", this.rebuild);
    }

    attributeChangedCallback() {
      this.plot?.setData(this.columns());
    }

    size() {
      return { width: this.clientWidth, height: this.constructor.HEIGHT };
    }

    columns() {
      const { times, series } = JSON.parse(this.dataset.values);
      return [times, ...series.map((each) => each.values)];
    }

    build() {
      const { series, unit } = JSON.parse(this.dataset.values);
      const dark = document.documentElement.dataset.bsTheme === "dark";
      const axis = {
        stroke: dark ? "#9aa7ba" : "#566377",
        font: `11px ${getComputedStyle(this).fontFamily}`,
        grid: { stroke: dark ? "#252e3c" : "#eaeef3", width: 1 },
        ticks: { show: false },
      };
      const paths = { bars: uPlot.paths.bars({ size: [0.75, 24] }), steps: uPlot.paths.stepped({ align: 1 }) };
      const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
      const day = { month: "short", day: "numeric" };
      const when = (seconds, parts) => new Date(seconds * 1000).toLocaleString([], parts);
      const amount = (value) => `${value.toLocaleString("en", { notation: "compact" })}${unit ? ` ${unit}` : ""}`;
      const options = {
        ...this.size(),
        cursor: { y: false, drag: { x: false } },
        scales: { y: { range: (_, low, high) => [0, high > 0 ? high * 1.1 : 1] } },
        axes: [
          { ...axis, size: 26, space: 64, values: (_, ticks, __, ___, step) => ticks.map((tick) => when(tick, step < 86400 ? clock : day)) },
          { ...axis, size: unit ? 60 : 46, values: (_, ticks) => ticks.map((tick) => (unit || Number.isInteger(tick) ? amount(tick) : "")) },
        ],
        series: [
          { label: "Time", value: (_, seconds) => (seconds ? when(seconds, { ...clock, timeZoneName: "short" }) : "–") },
          ...series.map(({ label, color, shape }) => ({
            label,
            stroke: color,
            fill: { bars: color, steps: `${color}22` }[shape],
            width: shape === "bars" ? 0 : 1.5,
            spanGaps: shape === "line",
            ...(shape === "dashes" && { dash: [4, 3] }),
            points: { show: !paths[shape], size: 4, fill: color },
            value: (_, value) => (value == null ? "–" : amount(value)),
            ...(paths[shape] && { paths: paths[shape] }),
          })),
        ],
      };
      this.plot?.destroy();
      this.plot = new uPlot(options, this.columns(), this);
    }
  },
);
