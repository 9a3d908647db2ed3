// Polls the operator API, and drives it. Text from agents only ever becomes text nodes.

import { Charts } from "./charts.js";

const COMMANDS = `health_check collect_system_info sync_skill_inventory refresh_skill_inventory
  collect_skill_package install_skill update_skill uninstall_skill remove_skill disable_skill
  quarantine_skill handle_skill_risk start_openclaw stop_openclaw restart_openclaw
  apply_config_revision reload_config`;
const FAULTS = "status html rate_limit delay hang drip cut drop_before drop_after expire_session restart skew";
const ROUTES = `register heartbeat reportState nextCommand startCommand finishCommand
  reportInventory uploadSkill downloadSkill getConfigRevision`;
const TONES = {
  good: /^(ok|online|running|succeeded|active|2\d\d)$/,
  bad: /^(error|offline|failed|no answer|[45]\d\d)$/,
  doubtful: /^(warning|stale|mismatch|pending|dispatched|stopped|removed|never seen)$/,
};

const byId = (id) => document.getElementById(id);
const clock = (moment) => new Date(moment).toLocaleTimeString([], { hour12: false });
let instanceId;
let charts = new Charts();
let unreachable = false;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter((child) => child !== null && child !== undefined && child !== ""));
  return node;
}

const span = (className, text) => (text ? element("span", className, text) : null);
const state = (word) => span(Object.keys(TONES).find((tone) => TONES[tone].test(word)) ?? "", String(word));
const row = (...children) => element("div", "row", ...children);

function button(label, name, action) {
  const node = element("button", "", label);
  node.setAttribute("aria-label", `${label} ${name}`);
  node.addEventListener("click", () => act(action));
  return node;
}

// Rows that did not change are left alone, so that focus and open details survive a refresh.
function show(id, items, keyOf, build) {
  const list = byId(id);
  const before = new Map([...list.children].map((node) => [node.dataset.key, node]));
  const wanted = items.map((item) => {
    const [key, signature] = [String(keyOf(item)), JSON.stringify(item)];
    const old = before.get(key);
    before.delete(key);
    if (old?.signature === signature) return old;
    const node = Object.assign(build(item), { signature });
    node.dataset.key = key;
    const hadFocus = old?.contains(document.activeElement);
    if (old?.open) node.open = true;
    old?.replaceWith(node);
    if (hadFocus) node.querySelector("summary, button")?.focus();
    return node;
  });
  for (const gone of before.values()) gone.remove();
  wanted.forEach((node, i) => list.children[i] === node || list.insertBefore(node, list.children[i] ?? null));
}

async function operate(action, fields = {}) {
  const reply = await fetch(`_mock/${action}`, { method: "POST", body: JSON.stringify(fields) });
  const answer = await reply.json();
  if (!reply.ok) throw new Error(answer.error);
  return answer;
}

const onInstance = (action, fields) => operate(action, { instance_id: instanceId, ...fields });

function notify(text, tone = "") {
  byId("notice").replaceChildren(...(text ? [span(tone, text)] : []));
}

async function act(action) {
  try {
    notify(await action());
  } catch (error) {
    notify(error.message, "bad");
  }
  await refresh();
}

function showInstance({ dialect, instances, instance_id, agent, runtime }) {
  instanceId = instance_id;
  byId("dialect").textContent = `${dialect} dialect`;
  show("instance", instances, (one) => one.id, (one) => new Option(`${one.id}: ${one.status}`, one.id));
  byId("instance").value = instanceId;
  byId("presence").replaceChildren(state(agent?.status ?? "never seen"));
  byId("facts").textContent = agent
    ? [
        `${agent.agent_id} ${agent.agent_version}`,
        `runtime ${runtime.openclaw_status}`,
        runtime.openclaw_version,
        `last heard ${clock(agent.last_heartbeat_at)}`,
      ].filter(Boolean).join(" · ")
    : "No agent has registered.";
  charts.update(runtime?.system_info);
  show("health", Object.entries(runtime?.health ?? {}), ([name]) => name, ([name, value]) =>
    row(span("name", name), typeof value === "object" ? span("muted", JSON.stringify(value)) : state(value)),
  );
}

function showCommand({ id, command_type, status, issued_at, error_message, payload, result }) {
  const heading = [span("muted", clock(issued_at)), span("name", `${id} ${command_type}`), state(status)];
  const summary = element("summary", "", ...heading, span("detail", error_message));
  return element("details", "row", summary, element("pre", "", JSON.stringify({ payload, result }, null, 2)));
}

function showSkill({ skill_id, skill_key, status, source_type, package_stored }) {
  const attach = status !== "active";
  const toggle = button(attach ? "Attach" : "Detach", skill_key, async () => {
    const command = await onInstance(attach ? "attach_skill" : "detach_skill", { skill_id });
    return `Command ${command.id} (${command.command_type}) is ${command.status}.`;
  });
  const about = source_type && `${source_type}${package_stored ? ", package stored" : ""}`;
  return row(span("name", skill_key), span("muted", about), state(status), toggle);
}

function showFault({ id, kind, route, rate, seconds }) {
  const about = kind === "skew" ? `${seconds} s` : `${route ?? "every route"}, rate ${rate ?? 1}`;
  const off = button("Switch off", kind, async () => {
    await operate("fault", kind === "skew" ? { kind, seconds: 0 } : { kind: "none", id });
    return `The ${kind} fault is off.`;
  });
  return row(span("name bad", kind), span("muted", about), off);
}

function showRequest({ at, method, path, status, seconds, fault, error, breaches }) {
  return row(
    span("muted", clock(at * 1000)),
    span("name", `${method} ${path}`),
    span("doubtful", fault && `fault: ${fault}`),
    span("muted", seconds !== null && `${Math.round(seconds * 1000)} ms`),
    state(status ?? (seconds === null ? "pending" : "no answer")),
    span("detail", error),
    ...breaches.map((breach) => span("detail bad", `Breach: ${breach}`)),
  );
}

async function refresh() {
  const asked = instanceId;
  let view;
  try {
    view = await onInstance("overview");
  } catch (error) {
    if (!(error instanceof TypeError)) instanceId = undefined; // The instance has gone.
    unreachable = true;
    return notify("The mock does not answer. Trying again.", "bad");
  }
  if (asked !== instanceId) return;
  if (unreachable) notify("");
  unreachable = false;
  showInstance(view);
  const listed = new Set(view.skills.map((skill) => skill.skill_id));
  const library = view.library
    .filter(({ id }) => !listed.has(id))
    .map(({ id, key }) => ({ skill_id: id, skill_key: key, status: "in the library" }));
  const skew = view.skew ? [{ id: "skew", kind: "skew", seconds: view.skew }] : [];
  show("commands", view.commands, (command) => command.id, showCommand);
  show("skills", [...view.skills, ...library], (skill) => skill.skill_id, showSkill);
  show("faults", [...view.faults, ...skew], (fault) => fault.id, showFault);
  show("requests", view.requests, (request) => request.number, showRequest);
  byId("breaches").replaceChildren(
    view.breach_count ? span("bad", `breaches of the contract: ${view.breach_count}`) : span("muted", "all keep the contract"),
  );
}

function onSubmit(id, action) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act(() => action(Object.fromEntries(new FormData(event.target))));
  });
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

onSubmit("command-form", async ({ type, payload }) => {
  const command = await onInstance("enqueue", { command_type: type.trim(), payload: JSON.parse(payload || "{}") });
  return `Queued command ${command.id}.`;
});
onSubmit("skill-form", async ({ zip }) => {
  const { skill_id, payload } = await onInstance("upload_skill", { zip_base64: await base64(zip) });
  const command = await onInstance("attach_skill", { skill_id });
  return command.status === "pending"
    ? `Attached ${payload.target_name}.`
    : `Uploaded. Like the real server of this dialect, the mock sends ${payload.target_name} only once.`;
});
onSubmit("fault-form", async ({ kind, route, rate, status, seconds }) => {
  const once = kind === "restart" && !route; // At a rate, it would never come up again.
  const aim = once ? {} : { route: route || undefined, rate: Number(rate) };
  await operate("fault", { kind, status: Number(status), seconds: Number(seconds), ...aim });
  return once ? "Restarting." : `The ${kind} fault is on.`;
});
byId("expire").addEventListener("click", () =>
  act(() => onInstance("expire_sessions").then(() => "The session has expired.")),
);
byId("instance").addEventListener("change", (event) => {
  instanceId = Number(event.target.value);
  charts = new Charts();
  refresh();
});

const options = (names) => names.split(/\s+/).map((name) => new Option(name));
byId("command-types").append(...options(COMMANDS));
byId("fault-form").elements.kind.append(...options(FAULTS));
byId("fault-form").elements.route.append(...options(ROUTES));

for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
