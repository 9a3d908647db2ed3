// The list of requests, and the one that is chosen.

import { act, operate } from "./actions.js";
import { breachCount, breachNotes, byId, clock, element, listing, show, span, state } from "./dom.js";

let chosen;

const outcome = ({ status, seconds }) => state(status ?? (seconds === null ? "pending" : "no answer"));
const part = (title, content) => [element("h3", "", title), content];
const findings = ({ error, hint, breaches }) => [
  span("detail", error),
  span("detail doubtful", hint && `Likely cause: ${hint}`),
  ...breachNotes(breaches),
];

function showChosen(request) {
  const reference = element("a", "", request.operation);
  reference.href = `reference/${request.path.includes("/agent/") ? "agent" : "pod-reports"}#${request.operation}`;
  const heading = [span("name", `${request.method} ${request.path}`), request.operation && reference, outcome(request)];
  const isCut = request.reply && !request.status && request.seconds !== null;
  chosen = request;
  byId("request").replaceChildren(
    element("div", "row", ...heading, ...findings(request)),
    ...part("Body", listing(request.request_lines)),
    ...part(isCut ? "Reply, which did not arrive whole" : "Reply", listing(request.reply_lines)),
    ...part("Headers", element("pre", "", request.headers.map(([name, value]) => `${name}: ${value}`).join("\n"))),
  );
}

// Asks by number, because a routine request leaves the list once it is answered.
async function followPending() {
  const request = await operate("inspect_request", { number: chosen.number }).catch(() => null);
  if (request?.number === chosen.number && request.seconds !== null) showChosen(request);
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
    await act(node, `Request ${number} cannot be shown`, () => operate("inspect_request", { number }).then(showChosen));
    byId("request").scrollIntoView({ block: "nearest" });
  });
  return node;
}

export function showRequests({ requests, instances, instance_id, other_breach_count }) {
  if (chosen?.seconds === null) followPending();
  const listed = requests.map((request) => ({ ...request, isChosen: request.number === chosen?.number }));
  show("requests", listed, (request) => request.number, showRequest);
  const own = instances.find(({ id }) => id === instance_id).breach_count;
  const sentBy = (caller) => requests.filter((request) => request.instance_id === caller);
  const counts = [
    breachCount("breaches of the contract", own, sentBy(instance_id)),
    breachCount("breaches by pods and unknown callers", other_breach_count, sentBy(null)),
  ].filter(Boolean);
  byId("breaches").replaceChildren(span("bad", counts.join("; ")) ?? span("muted", "all keep the contract"));
}
