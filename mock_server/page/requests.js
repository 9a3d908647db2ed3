// The list of requests, and the one that is chosen.

import { act, operate } from "./actions.js";
import { byId, clock, element, show, span, state } from "./dom.js";

let chosen;

const outcome = ({ status, seconds }) => state(status ?? (seconds === null ? "pending" : "no answer"));
const findings = ({ error, hint, breaches }) => [
  span("detail", error),
  span("detail doubtful", hint && `Likely cause: ${hint}`),
  ...breaches.map((breach) => span("detail bad", `Breach: ${breach}`)),
];

// Like JSON.stringify, but each field that breaks the contract is marked, with the reason.
function marked(value, broken, path = [], label = "", comma = "") {
  const indent = "  ".repeat(path.length);
  const reasons = broken.filter((field) => JSON.stringify(field.path) === JSON.stringify(path));
  const line = (text) => {
    const why = reasons.map((field) => field.message).join("; ");
    return [indent, why ? element("mark", "", `${label}${text}  ← ${why}`) : label + text, "\n"];
  };
  const isList = Array.isArray(value);
  const entries = isList ? [...value.entries()] : Object.entries(typeof value === "object" ? (value ?? {}) : {});
  if (!entries.length) return line(JSON.stringify(value) + comma);
  const inner = entries.flatMap(([key, item], i) =>
    marked(item, broken, [...path, key], isList ? "" : `${JSON.stringify(key)}: `, i < entries.length - 1 ? "," : ""),
  );
  return [...line(isList ? "[" : "{"), ...inner, `${indent}${isList ? "]" : "}"}${comma}\n`];
}

function part(title, body, broken = []) {
  const text = element("pre", body === null ? "muted" : "");
  const pieces = body === null || typeof body === "string" ? [body ?? "None."] : marked(body, broken);
  for (const piece of pieces) text.append(piece);
  text.normalize();
  return [element("h3", "", title), text];
}

async function choose(number) {
  const request = await operate("inspect_request", { number });
  const reference = element("a", "", request.operation);
  reference.href = `reference/${request.path.includes("/agent/") ? "agent" : "pod-reports"}#${request.operation}`;
  const heading = [span("name", `${request.method} ${request.path}`), request.operation && reference, outcome(request)];
  chosen = request;
  byId("request").replaceChildren(
    element("div", "row", ...heading, ...findings(request)),
    ...part("Body", request.request, request.broken_fields),
    ...part(request.status || !request.reply ? "Reply" : "Reply, which did not arrive whole", request.reply),
    ...part("Headers", request.headers.map(([name, value]) => `${name}: ${value}`).join("\n")),
  );
}

function showRequest(request) {
  const { number, at, method, path, seconds, fault, instance_id, isChosen } = request;
  const node = element(
    "button",
    "row",
    span("muted", clock(at * 1000)),
    span("name", `${method} ${path}`),
    span("muted", instance_id === null && (path.includes("runtime-agent") ? "pod" : "unknown caller")),
    span("doubtful", fault && `fault: ${fault}`),
    span("muted", seconds !== null && `${Math.round(seconds * 1000)} ms`),
    outcome(request),
    ...findings(request),
  );
  node.setAttribute("aria-pressed", isChosen);
  node.addEventListener("click", async () => {
    await act(node, `Request ${number} cannot be shown`, () => choose(number));
    byId("request").scrollIntoView({ block: "nearest" });
  });
  return node;
}

export function showRequests({ requests, instances, instance_id, other_breach_count }) {
  const listed = requests.map((request) => ({ ...request, isChosen: request.number === chosen?.number }));
  show("requests", listed, (request) => request.number, showRequest);
  const own = instances.find(({ id }) => id === instance_id).breach_count;
  const counts = [
    own && `breaches of the contract: ${own}`,
    other_breach_count && `breaches by pods and unknown callers: ${other_breach_count}`,
  ].filter(Boolean);
  byId("breaches").replaceChildren(span("bad", counts.join("; ")) ?? span("muted", "all keep the contract"));
}
