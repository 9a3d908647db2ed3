// The Team, if there is one: its assignments, and what the server made of each event.

import { button, onSubmit, operate } from "./actions.js";
import { asText, breachCount, breachNotes, byId, clock, element, listing, row, show, span, state } from "./dom.js";

function showAssignment({ root_task_id, assignment_id, revision, text, status, summary, artifact_refs }) {
  const check = button("Check", assignment_id, "The check was not sent", async () => {
    await operate("check_assignment", { root_task_id, assignment_id });
    return `Asked how far ${assignment_id} is.`;
  });
  const result = [summary, ...artifact_refs].filter(Boolean).join(" · ");
  return row(span("name work", `${assignment_id} r${revision}: ${text}`), state(status), check, span("detail", result));
}

function showEvent({ at, event, assignment_id, verdict: [decision, reason], breaches, lines }) {
  const tone = { accepted: "good", rejected: "bad", warning: "doubtful" }[decision] ?? "muted";
  const name = [event ?? "no event name", assignment_id ?? ""].map(asText).join(" ");
  const heading = [span("muted", clock(at * 1000)), span("name", name), span(tone, decision), span("detail", reason)];
  return element("details", "row", element("summary", "", ...heading, ...breachNotes(breaches)), listing(lines));
}

export function showTeam({ team }) {
  byId("team").hidden = !team;
  if (!team) return;
  const keyOf = (item) => [item.root_task_id, item.assignment_id, item.revision];
  show("assignments", team.assignments.toReversed(), keyOf, showAssignment);
  show("team-events", team.events.toReversed(), (event) => event.at, showEvent);
  byId("team-breaches").textContent = breachCount("breaches of the contract", team.breach_count, team.events) || "";
}

onSubmit("assign-form", "The work was not assigned", async ({ text }) => {
  const { assignment_id } = await operate("assign", { text });
  return `Assigned ${assignment_id}.`;
});
