// What the agent is given, and what it keeps across restarts.
import fs from "node:fs";
import { join, resolve } from "node:path";
import type { Agent, Command } from "./contract.ts";

export function setting(name: string): string {
  const value = process.env[`CLAWMANAGER_AGENT_${name}`];
  if (!value) throw new Error(`CLAWMANAGER_AGENT_${name} is not set`);
  return value;
}

if (process.env.CLAWMANAGER_AGENT_ENABLED !== "true") process.exit(0);

export const home = resolve(setting("PERSISTENT_DIR"));
export const skillsRoot = join(home, "skills");
export const agentDir = join(home, ".example-agent");
fs.mkdirSync(skillsRoot, { recursive: true });
fs.mkdirSync(agentDir, { recursive: true, mode: 0o700 });

interface Saved {
  session?: Agent["Session"];
  queue: Command[];
  /** By folder name: what inventories must say that the folder itself does not show. */
  overrides: Record<string, Agent["SkillRecord"]>;
}

const file = join(agentDir, "state.json");
export const saved: Saved = fs.existsSync(file)
  ? JSON.parse(fs.readFileSync(file, "utf8"))
  : { queue: [], overrides: {} };

export function save(): void {
  fs.writeFileSync(`${file}.new`, JSON.stringify(saved), { mode: 0o600, flush: true });
  fs.renameSync(`${file}.new`, file);
}
