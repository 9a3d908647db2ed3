// Tells the server which skills are on disk.
import fs from "node:fs";
import { join } from "node:path";
import { agent_id, api, call } from "./client.ts";
import { type Agent, type Command, payloadText } from "./contract.ts";
import { contentMd5, readFolder } from "./files.ts";
import { saved, skillsRoot } from "./home.ts";
import { takeCommands } from "./queue.ts";

// An editor may be replacing a folder, and July's server never revives a removed row.
const GRACE_MS = 8000;
const seen = new Map<string, { at: number; record: Agent["SkillRecord"] }>();
let lastFull: string | undefined;

export function scan() {
  return fs.readdirSync(skillsRoot)
    .filter((name) => !name.startsWith("."))
    .map((name) => ({ name, path: join(skillsRoot, name) }))
    .filter(({ path }) => ["SKILL.md", "skill.json"].some((file) => fs.existsSync(join(path, file))))
    .map((folder) => ({ ...folder, md5: contentMd5(readFolder(folder.path)) }));
}

function records(): Agent["SkillRecord"][] {
  const now = performance.now();
  for (const { name, path, md5 } of scan()) {
    const found = { identifier: name, content_md5: md5, install_path: path, source: "discovered_in_instance" };
    seen.set(name, { at: now, record: { ...found, ...saved.overrides[name] } });
  }
  for (const [name, { at }] of seen) if (now - at > GRACE_MS) seen.delete(name);
  return [...seen.values()].map(({ record }) => record);
}

export function injectedRecord(install: Command) {
  return {
    identifier: payloadText(install, "target_name"),
    skill_id: payloadText(install, "skill_id"),
    skill_version: payloadText(install, "skill_version"),
    source: "injected_by_clawmanager",
  } satisfies Agent["SkillRecord"];
}

function queuedInstalls(): Agent["SkillRecord"][] {
  return saved.queue.filter((command) => command.command_type === "install_skill").flatMap((install) => {
    try {
      return { ...injectedRecord(install), content_md5: payloadText(install, "content_md5") };
    } catch {
      return []; // The command itself will fail with the reason.
    }
  });
}

export async function reportInventory(mode: "full" | "incremental"): Promise<number> {
  // A full inventory removes each row that it omits, even one whose install is still queued.
  if (mode === "full") await takeCommands();
  const present = records();
  const awaited = mode === "full" ? queuedInstalls() : [];
  const skills = [...present, ...awaited.filter((a) => !present.some((p) => p.skill_id === a.skill_id))];
  const body = { agent_id, mode, skills };
  await call((options) => api.POST("/api/v1/agent/skills/inventory", { ...options, body }));
  lastFull = mode === "full" ? fingerprint(skills) : undefined;
  return present.length;
}

// A new session counts as a change, since the server may have forgotten everything.
const fingerprint = (skills: Agent["SkillRecord"][]) => JSON.stringify([saved.session, skills]);

export async function reportChanges(): Promise<void> {
  if (fingerprint(records()) !== lastFull) await reportInventory("full");
}
