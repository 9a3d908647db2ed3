// The faults in force, and the form that adds one.

import { button, onSubmit, operate } from "./actions.js";
import { byId, options, row, show, span } from "./dom.js";

const ROUTES = `register heartbeat reportState nextCommand startCommand finishCommand reportInventory
  uploadSkill downloadSkill getConfigRevision registerPod podHeartbeat reportPodMetrics reportGateways
  reportPodSkills`;
const AIM = ["scope", "route", "rate", "count"];
const SETTINGS = {
  status: [...AIM, "status"],
  html: [...AIM, "status"],
  rate_limit: [...AIM, "seconds"],
  delay: [...AIM, "seconds"],
  hang: AIM,
  drip: [...AIM, "seconds"],
  cut: AIM,
  drop_before: AIM,
  drop_after: AIM,
  expire_session: AIM,
  restart: ["route", "seconds"],
  skew: ["seconds"],
};

function showFault({ id, kind, instance_id, route, rate, count, status, seconds }) {
  const has = (setting) => SETTINGS[kind].includes(setting);
  const about = [
    instance_id ? `instance ${instance_id}` : "everyone",
    has("route") && (route ?? "every route"),
    has("rate") && `rate ${rate ?? 1}`,
    count && `${count} more`,
    has("status") && `status ${status ?? (kind === "html" ? 502 : 500)}`,
    has("seconds") && `${seconds} s`,
  ];
  const off = button("Switch off", kind, `The ${kind} fault stays on`, async () => {
    await operate("fault", kind === "skew" ? { kind, seconds: 0 } : { kind: "none", id });
    return `The ${kind} fault is off.`;
  });
  return row(span("name bad", kind), span("muted", about.filter(Boolean).join(", ")), off);
}

export function showFaults({ faults, skew }) {
  const clockFault = skew ? [{ id: "skew", kind: "skew", seconds: skew }] : [];
  show("faults", [...faults, ...clockFault], (fault) => fault.id, showFault);
}

export function setUpFaults(instanceId) {
  const { elements } = byId("fault-form");
  elements.kind.append(...Object.keys(SETTINGS).map((kind) => new Option(kind)));
  elements.route.append(...options(ROUTES));
  const fit = () => {
    for (const name of [...AIM, "status", "seconds"]) {
      elements[name].disabled = !SETTINGS[elements.kind.value].includes(name);
      elements[name].closest("label").hidden = elements[name].disabled;
    }
    if (/pod|Gateways/i.test(elements.route.value)) elements.scope.value = "all"; // A pod's requests have no instance.
  };
  byId("fault-form").addEventListener("change", fit);
  fit();
  onSubmit("fault-form", "The fault was not added", async ({ kind, scope, route, ...numbers }) => {
    const given = Object.entries(numbers).filter(([, text]) => text !== "");
    await operate("fault", {
      kind,
      instance_id: scope === "one" ? instanceId() : undefined,
      route: route || undefined,
      count: kind === "restart" && route ? 1 : undefined, // Otherwise it would never stay up.
      ...Object.fromEntries(given.map(([name, text]) => [name, Number(text)])),
    });
    return kind === "restart" && !route ? "Restarting." : `The ${kind} fault is on.`;
  });
}
