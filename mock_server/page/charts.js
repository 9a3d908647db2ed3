// The four charts, from the figures that ClawManager's own instance page reads.

import { asText, bytes } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";
const POINTS = 36;

const number = (value) => (Number.isFinite(value) ? value : NaN);
const percent = (part, total) => number((100 * number(part)) / number(total));
const first = (...values) => values.find(Number.isFinite) ?? NaN;
const share = (part, total, free) =>
  first(100 - percent(part?.[free], part?.[total]), percent(part?.used_bytes, part?.total_bytes));

// What an agent has left out is NaN.
function measure({ sampled_at, cpu, memory, disk, network }) {
  const listed = Array.isArray(network?.interfaces) ? network.interfaces : null;
  const sum = (field) =>
    listed?.filter((item) => item?.name !== "lo").reduce((total, item) => total + number(item?.[field]), 0) ?? NaN;
  return {
    at: Date.parse(asText(sampled_at)) / 1000, // The agent's own time, since a report may arrive late.
    cpu: Math.min(first(cpu?.usage_percent, percent(cpu?.load?.["1m"], cpu?.cores)), 100),
    memory: share(memory, "mem_total_bytes", "mem_available_bytes"),
    disk: share(disk, "root_total_bytes", "root_free_bytes"),
    received: sum("rx_bytes"),
    sent: sum("tx_bytes"),
  };
}

function rates(samples, field) {
  const steps = samples.slice(1).map((sample, i) => [sample[field] - samples[i][field], sample.at - samples[i].at]);
  return steps.filter(([grown, seconds]) => grown >= 0 && seconds > 0).map(([grown, seconds]) => grown / seconds);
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
    const [samples, latest] = [this.#samples, measure(info ?? {})];
    for (const id of ["cpu", "memory", "disk"]) {
      const values = samples.map((sample) => sample[id]).filter(Number.isFinite);
      draw(id, Number.isFinite(latest[id]) ? `${latest[id].toFixed(1)}%` : "not reported", [values], 100);
    }
    const [down, up] = [rates(samples, "received"), rates(samples, "sent")];
    let rate = "no rate yet";
    if (!Number.isFinite(latest.received + latest.sent)) rate = "not reported";
    else if (["received", "sent"].every((field) => rates(samples.slice(-2), field).length)) rate = `↓\u00a0${bytes(down.at(-1))}/s ↑\u00a0${bytes(up.at(-1))}/s`;
    draw("network", rate, [down, up], Math.max(1000, ...down, ...up));
  }
}
