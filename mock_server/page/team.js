// The Team, if there is one: its assignments, and what the server made of each event.

import { button, onSubmit, operate } from "./actions.js";
import { byId, clock, element, row, show, span, state } from "./dom.js";

function showAssignment({ root_task_id, assignment_id, revision, text, status, summary, artifact_refs }) {
  const check = button("Check", assignment_id, "The check was not sent", async () => {
    await operate("check_assignment", { root_task_id, assignment_id });
    return `Asked how far ${assignment_id} is.`;
  });
  const result = [summary, ...artifact_refs].filter(Boolean).join(" · ");
  return row(span("name", `${assignment_id} r${revision}: ${text.slice(0, 100)}`), state(status), check, span("detail", result));
}

function showEvent({ decision, reason, payload }) {
  const tone = { accepted: "good", rejected: "bad", warning: "doubtful" }[decision] ?? "muted";
  const heading = [span("muted", clock(payload.at)), span("name", `${payload.event} ${payload.assignmentId ?? ""}`)];
  const summary = element("summary", "", ...heading, span(tone, decision), span("detail", reason));
  return element("details", "row", summary, element("pre", "", JSON.stringify(payload, null, 2)));
}

export function showTeam({ team }) {
  byId("team").hidden = !team;
  if (!team) return;
  const keyOf = (item) => [item.root_task_id, item.assignment_id, item.revision];
  show("assignments", team.assignments.toReversed(), keyOf, showAssignment);
  show("team-events", team.events.toReversed(), ({ payload }) => payload.eventId ?? JSON.stringify(payload), showEvent);
}

onSubmit("assign-form", "The work was not assigned", async ({ text }) => {
  const { assignment_id } = await operate("assign", { text });
  return `Assigned ${assignment_id}.`;
});
