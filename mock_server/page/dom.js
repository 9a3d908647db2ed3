// Builds and updates elements. Text from agents only ever becomes text nodes.

const TONES = {
  good: /^(ok|online|running|ready|succeeded|active|2\d\d)$/,
  bad: /^(error|offline|unhealthy|failed|no answer|[45]\d\d)$/,
  doubtful: /^(warning|stale|mismatch|pending|creating|draining|dispatched|stopped|removed|never seen)$/,
};
const FOCUSABLE = "summary, button";

export const byId = (id) => document.getElementById(id);
export const clock = (moment) => new Date(moment).toLocaleTimeString([], { hour12: false });
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const options = (names) => names.split(/\s+/).map((name) => new Option(name));

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

export const span = (className, text) => (text ? element("span", className, text) : null);
export const row = (...children) => element("div", "row", ...children);
export const state = (word) => span(Object.keys(TONES).find((tone) => TONES[tone].test(asText(word))) ?? "", asText(word));
export const breachNotes = (breaches) => breaches.map((breach) => span("detail bad", `Breach: ${breach}`));

// `rows` are the listed requests or events. The mock keeps only the latest that broke the contract.
export function breachCount(label, count, rows) {
  const unlisted = count - rows.flatMap((item) => item.breaches).length;
  return count && `${label}: ${count}${unlisted > 0 ? `; the oldest ${unlisted} are not listed` : ""}`;
}

// A body, in which each field that breaks the contract is marked, with the reason.
export function listing(lines) {
  const node = element("pre", "");
  for (const { depth, text, reason } of lines) {
    node.append("  ".repeat(depth), reason ? element("mark", "", `${text}  ← ${reason}`) : text, "\n");
  }
  node.normalize();
  return node;
}

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(count, 1)) / 3));
  return `${(count / 1000 ** power).toFixed(power ? 1 : 0)}\u00a0${["B", "kB", "MB", "GB", "TB"][power]}`;
}

// Rows that did not change are left alone. Focus and open details survive in the others too.
export function show(id, items, keyOf, build) {
  const list = byId(id);
  const controls = (node) => (node.matches(FOCUSABLE) ? [node] : [...node.querySelectorAll(FOCUSABLE)]);
  const focused = [...list.children].find((node) => node.contains(document.activeElement));
  const position = focused && controls(focused).indexOf(document.activeElement);
  const before = new Map([...list.children].map((node) => [node.dataset.key, node]));
  const wanted = items.map((item) => {
    const [key, signature] = [String(keyOf(item)), JSON.stringify(item)];
    const old = before.get(key);
    before.delete(key);
    if (old?.signature === signature) return old;
    const node = Object.assign(build(item), { signature });
    node.dataset.key = key;
    if (old?.open) node.open = true;
    old?.replaceWith(node);
    return node;
  });
  for (const gone of before.values()) gone.remove();
  wanted.forEach((node, i) => list.children[i] === node || list.insertBefore(node, list.children[i] ?? null));
  if (focused && !list.contains(document.activeElement)) {
    const heir = wanted.find((node) => node.dataset.key === focused.dataset.key);
    ((heir && (controls(heir)[position] ?? controls(heir)[0])) ?? list).focus({ preventScroll: true });
  }
}
