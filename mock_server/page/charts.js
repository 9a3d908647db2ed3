// The four charts, computed as ClawManager's own instance page computes them.

const SVG = "http://www.w3.org/2000/svg";
const POINTS = 36;

const number = (value) => (Number.isFinite(value) ? value : null);
const usedPercent = (total, free) =>
  number(total) && number(free) !== null ? (100 * (total - free)) / total : null;

function measure(info) {
  const listed = info.network?.interfaces;
  const interfaces = (Array.isArray(listed) ? listed : []).filter((item) => item?.name !== "lo");
  const sum = (field) => interfaces.reduce((total, item) => total + (number(item?.[field]) ?? 0), 0);
  return {
    at: Date.now() / 1000, // Rates go by the browser's clock, not by sampled_at.
    cpu: Math.min((100 * (number(info.cpu?.load?.["1m"]) ?? 0)) / (number(info.cpu?.cores) || 1), 100),
    memory: usedPercent(info.memory?.mem_total_bytes, info.memory?.mem_available_bytes),
    disk: usedPercent(info.disk?.root_total_bytes, info.disk?.root_free_bytes),
    received: sum("rx_bytes"),
    sent: sum("tx_bytes"),
  };
}

function perSecond(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)}\u00a0${["B", "kB", "MB", "GB"][power]}/s`;
}

function draw(id, text, series, top) {
  const figure = document.getElementById(id);
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 100 100");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("aria-hidden", "true");
  for (const values of series) {
    const step = 100 / Math.max(values.length - 1, 1);
    const height = (value) => 100 - 100 * Math.min(Math.max(value / top, 0), 1);
    const line = document.createElementNS(SVG, "polyline");
    line.setAttribute("points", values.map((value, i) => `${i * step},${height(value)}`).join(" "));
    svg.append(line);
  }
  figure.querySelector("output").textContent = text;
  figure.querySelector("svg")?.remove();
  figure.append(svg);
}

export class Charts {
  #samples = [];
  #last;

  // Takes a point when the sample is a new one.
  update(info) {
    const text = JSON.stringify(info ?? null);
    if (text === this.#last) return;
    this.#last = text;
    if (info) this.#samples = [...this.#samples, measure(info)].slice(-POINTS);
    const samples = this.#samples;
    for (const id of ["cpu", "memory", "disk"]) {
      const values = samples.map((sample) => sample[id]).filter((value) => value !== null);
      draw(id, values.length ? `${values.at(-1).toFixed(1)}%` : "no data", [values], 100);
    }
    const [down, up] = ["received", "sent"].map((field) =>
      samples.slice(1).map((sample, i) => Math.max(0, (sample[field] - samples[i][field]) / (sample.at - samples[i].at))),
    );
    const rates = down.length ? `↓\u00a0${perSecond(down.at(-1))} ↑\u00a0${perSecond(up.at(-1))}` : "no data";
    draw("network", rates, [down, up], Math.max(1000, ...down, ...up));
  }
}
