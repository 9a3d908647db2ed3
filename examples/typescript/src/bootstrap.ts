// Applies the payloads that ClawManager puts in the environment.
import fs from "node:fs";
import { join } from "node:path";
import type { Bootstrap } from "./contract.ts";
import { skillsRoot } from "./home.ts";

const UNUSED = ["BOOTSTRAP_MANIFEST", "SESSION_TEMPLATES", "LOG_POLICIES"];

export const health: Record<string, unknown> = { agent: "ok", bootstrap_config: "ok" };

function withPayload<T>(name: string, apply: (payload: T) => void): void {
  const text = ["HERMES", "RUNTIME", "OPENCLAW"]
    .map((prefix) => process.env[`CLAWMANAGER_${prefix}_${name}_JSON`])
    .find(Boolean);
  try {
    if (text) apply(JSON.parse(text));
  } catch {
    // The parser's message quotes its input, which holds secrets.
    console.error(`could not apply the ${name} payload`);
    health.bootstrap_config = "error";
  }
}

export function applyBootstrap(): void {
  withPayload<Bootstrap["ResourceList"]>("SKILLS", ({ items }) => {
    for (const { key, content } of items ?? []) {
      if (!/^[A-Za-z0-9][\w-]{0,99}$/.test(key)) throw new Error("bad skill key");
      fs.mkdirSync(join(skillsRoot, key), { recursive: true });
      fs.writeFileSync(join(skillsRoot, key, "skill.json"), JSON.stringify(content));
    }
  });
  withPayload<Record<string, Bootstrap["Channel"]>>("CHANNELS", (channels) => {
    health.channels = Object.fromEntries(Object.keys(channels).map((key) => [key, "unsupported"]));
  });
  for (const kind of ["agents", "scheduled_tasks"]) {
    withPayload(kind.toUpperCase(), () => (health[kind] = "unsupported"));
  }
  if (process.env.CLAWMANAGER_LLM_BASE_URL) health.llm = "unsupported";
  for (const name of UNUSED) withPayload(name, () => {});
}
