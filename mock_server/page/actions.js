// Calls the operator API for a control, and says beside that control what came of it.

import { byId, element, span } from "./dom.js";

const MESSAGE_MS = 10_000;
const busy = new Set();

export class Refusal extends Error {}

export async function operate(action, fields = {}, patienceMs = 30_000) {
  const signal = AbortSignal.timeout(patienceMs);
  const reply = await fetch(`_mock/${action}`, { method: "POST", body: JSON.stringify(fields), signal });
  const answer = await reply.json();
  if (!reply.ok) throw new Refusal(answer.error);
  return answer;
}

export function tell(section, text, tone = "") {
  const message = section.querySelector(".message");
  message.replaceChildren(span(tone, text) ?? "");
  clearTimeout(message.timer);
  message.timer = setTimeout(() => message.replaceChildren(), MESSAGE_MS);
}

// `failure` begins the sentence for a refusal. A busy control is not disabled, or it would lose focus.
export async function act(control, failure, action) {
  const [section, key] = [control.closest("section"), control.id || failure];
  if (busy.has(key)) return;
  busy.add(key);
  try {
    tell(section, await action());
  } catch (error) {
    const cause = error instanceof Refusal ? error.message.replace(/\.$/, "") : "the mock did not answer";
    tell(section, `${failure}: ${cause}.`, "bad");
  } finally {
    busy.delete(key);
  }
  document.dispatchEvent(new Event("changed"));
}

export function button(label, name, failure, action) {
  const node = element("button", "", label);
  node.setAttribute("aria-label", `${label} ${name}`);
  node.addEventListener("click", () => act(node, failure, action));
  return node;
}

export function onSubmit(id, failure, action) {
  const form = byId(id);
  form.addEventListener("input", () => tell(form.closest("section"), ""));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    act(form, failure, () => action(Object.fromEntries(new FormData(form))));
  });
}

// Ignore the second click of a double click: by then, Attach may have turned into Detach.
document.addEventListener(
  "click",
  (event) => {
    if (event.detail > 1 && event.target.closest("button")) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);
