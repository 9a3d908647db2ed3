// Polls the operator API, and shows the chosen instance with its commands and skills.

import { Refusal, act, button, onSubmit, operate, tell } from "./actions.js";
import { Charts } from "./charts.js";
import { byId, clock, element, options, row, show, span, state } from "./dom.js";
import { setUpFaults, showFaults } from "./faults.js";
import { showPods } from "./pods.js";
import { showRequests } from "./requests.js";
import { showTeam } from "./team.js";

const COMMANDS = `health_check collect_system_info sync_skill_inventory refresh_skill_inventory
  collect_skill_package install_skill update_skill uninstall_skill remove_skill disable_skill
  quarantine_skill handle_skill_risk start_openclaw stop_openclaw restart_openclaw
  apply_config_revision reload_config`;
const PATIENCE_MS = 3000;

let instanceId;
let charts;
let refreshes = 0;

const onInstance = (action, fields, patience) => operate(action, { instance_id: instanceId, ...fields }, patience);

function followAddress() {
  instanceId = Number(new URLSearchParams(location.hash.slice(1)).get("instance")) || undefined;
  charts = new Charts();
}

function showInstance({ dialect, server_time, instances, instance_id, agent, runtime }) {
  const isSilent = Boolean(agent) && agent.status !== "online";
  const age = (moment) => `${Math.round((Date.parse(server_time) - Date.parse(moment)) / 60_000)} min ago`;
  document.body.classList.toggle("silent", isSilent);
  byId("health-age").textContent = isSilent && runtime.health ? `reported ${age(runtime.last_reported_at)}` : "";
  instanceId = instance_id;
  byId("dialect").textContent = `${dialect} dialect`;
  const label = ({ id, status, breach_count }) => `${id}: ${status}${breach_count ? `, breaches: ${breach_count}` : ""}`;
  show("instance", instances, (one) => one.id, (one) => new Option(label(one), one.id));
  if (byId("instance").value !== String(instanceId)) byId("instance").value = instanceId;
  byId("presence").replaceChildren(state(agent?.status ?? "never seen"));
  byId("facts").textContent = agent
    ? [
        `${agent.agent_id} ${agent.agent_version}`,
        `runtime ${runtime.openclaw_status}`,
        runtime.openclaw_version,
        `last heard ${isSilent ? age(agent.last_heartbeat_at) : clock(agent.last_heartbeat_at)}`,
      ].filter(Boolean).join(" · ")
    : "No agent has registered.";
  charts.update(runtime?.system_info);
  show("health", Object.entries(runtime?.health ?? {}), ([name]) => name, ([name, value]) =>
    typeof value !== "object" ? row(span("name", name), state(value))
    : row(span("name", name), value?.status && state(value.status), span("muted", JSON.stringify(value))),
  );
}

function showCommand({ id, command_type, status, issued_at, error_message, payload, result }) {
  const heading = [span("muted", clock(issued_at)), span("name", `${id} ${command_type}`), state(status)];
  const summary = element("summary", "", ...heading, span("detail", error_message));
  return element("details", "row", summary, element("pre", "", JSON.stringify({ payload, result }, null, 2)));
}

async function changeSkill(action, skill_id) {
  const { id, command_type, is_earlier } = await onInstance(action, { skill_id });
  return is_earlier
    ? `Nothing was sent to the agent. April's server sends a skill's ${command_type} only once, and that was command ${id}.`
    : `Queued command ${id}, ${command_type}.`;
}

function showSkill({ skill_id, skill_key, status, source_type, package_stored }) {
  const verb = status === "active" ? "detach" : "attach";
  const toggle = button(status === "active" ? "Detach" : "Attach", skill_key, `${skill_key} was not ${verb}ed`, () =>
    changeSkill(`${verb}_skill`, skill_id),
  );
  const about = source_type && `${source_type}${package_stored ? ", package stored" : ""}`;
  return row(span("name", skill_key), span("muted", about), state(status), toggle);
}

function showSkills({ skills, library }) {
  const listed = new Set(skills.map((skill) => skill.skill_id));
  const others = library
    .filter(({ id }) => !listed.has(id))
    .map(({ id, key }) => ({ skill_id: id, skill_key: key, status: "in the library" }));
  show("skills", [...skills, ...others], (skill) => skill.skill_id, showSkill);
}

async function refresh() {
  const turn = ++refreshes;
  const view = await onInstance("overview", { routine: byId("routine").checked }, PATIENCE_MS).catch((error) => error);
  if (turn !== refreshes) return;
  byId("lost").hidden = !(view instanceof Error) || view instanceof Refusal;
  if (view instanceof Refusal) {
    tell(byId("instance").closest("section"), `That instance cannot be shown: ${view.message}.`, "bad");
    history.replaceState(null, "", location.pathname);
    followAddress();
  } else if (view instanceof Error) {
    byId("presence").replaceChildren(state("unknown"));
  } else {
    show("commands", view.commands, (command) => command.id, showCommand);
    for (const part of [showInstance, showSkills, showFaults, showRequests, showPods, showTeam]) part(view);
  }
}

function parsePayload(text) {
  try {
    const payload = JSON.parse(text.trim() || "{}");
    if (payload && typeof payload === "object" && !Array.isArray(payload)) return payload;
  } catch {
    // Text that is not JSON is refused below too.
  }
  throw new Refusal('the payload is not JSON of the form {"target_name": "notes"}');
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Refusal("the file cannot be read; choose it again"));
    reader.readAsDataURL(file);
  });
}

onSubmit("command-form", "The command was not queued", async ({ type, payload }) => {
  const command = await onInstance("enqueue", { command_type: type.trim(), payload: parsePayload(payload) });
  return `Queued command ${command.id}.`;
});
onSubmit("skill-form", "The skill was not attached", async ({ zip }) => {
  const { skill_id, payload } = await onInstance("upload_skill", { zip_base64: await base64(zip), filename: zip.name });
  return `Uploaded ${payload.target_name}. ${await changeSkill("attach_skill", skill_id)}`;
});
byId("expire").addEventListener("click", ({ target }) =>
  act(target, "The session was not expired", () => onInstance("expire_sessions").then(() => "The session has expired.")),
);
byId("instance").addEventListener("change", ({ target }) => {
  location.hash = `instance=${target.value}`;
  followAddress();
});
byId("routine").addEventListener("change", refresh);
document.addEventListener("changed", refresh);
window.addEventListener("hashchange", () => {
  followAddress();
  refresh();
});

byId("command-types").append(...options(COMMANDS));
setUpFaults(() => instanceId);
followAddress();
for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
