// The commands that move a skill's package to and from the server.
import fs from "node:fs";
import { join } from "node:path";
import { agent_id, api, call } from "./client.ts";
import { type Agent, type Command, type Commands, payloadText } from "./contract.ts";
import { contentMd5, isPlainName, pack, readFolder, unpack, writeFolder } from "./files.ts";
import { agentDir, save, saved, skillsRoot } from "./home.ts";
import { injectedRecord, reportInventory, scan } from "./inventory.ts";

const tryInventory = () => reportInventory("incremental").then(() => true, () => false);

export async function installSkill(command: Command): Promise<Commands["InstallResult"]> {
  const record = injectedRecord(command);
  const { identifier: name, skill_id, skill_version } = record;
  const content_md5 = payloadText(command, "content_md5");
  if (!isPlainName(name) || name.startsWith(".")) throw new Error("target_name is not a plain folder name");

  const zip = await call((options) => api.GET("/api/v1/agent/skills/versions/{version}/download", {
    ...options,
    params: { path: { version: skill_version } },
    parseAs: "arrayBuffer",
  }), { timeoutSeconds: 120 });
  const files = unpack(new Uint8Array(zip));
  if (contentMd5(files) !== content_md5) throw new Error("the package does not match content_md5");

  const staging = join(agentDir, "staging");
  fs.rmSync(staging, { recursive: true, force: true });
  writeFolder(staging, files);
  const install_path = join(skillsRoot, name);
  // The old folder may hold the user's own work, so it is moved aside and not deleted.
  const backup_path = fs.existsSync(install_path) ? join(agentDir, `replaced-${Date.now()}-${name}`) : undefined;
  if (backup_path) fs.renameSync(install_path, backup_path);
  fs.renameSync(staging, install_path);
  saved.overrides[name] = record;
  save();

  const inventory_reported = await tryInventory();
  return { status: "installed", install_path, skill_id, skill_version, content_md5, backup_path, inventory_reported };
}

export async function collectSkill(command: Command): Promise<Commands["CollectResult"]> {
  const content_md5 = payloadText(command, "content_md5");
  const skill = scan().find(({ md5 }) => md5 === content_md5);
  if (!skill) throw new Error(`no skill has the hash ${content_md5}`);

  // With a skill_id or its plain name, an upload could replace a skill in the user's library.
  const hasAscii = /[a-z0-9]/i.test(skill.name);
  const identifier = hasAscii ? `${skill.name}-${content_md5.slice(0, 8)}` : skill.name;
  const top = hasAscii ? identifier : content_md5.slice(0, 16);
  const fields: Omit<Agent["SkillUploadForm"], "file"> = { agent_id, identifier, content_md5 };
  const form = new FormData();
  for (const [key, value] of Object.entries(fields)) form.set(key, value);
  const zip = Buffer.from(pack(top, readFolder(skill.path)));
  form.set("file", new Blob([zip], { type: "application/zip" }), `${top}.zip`);

  // `format: binary` is generated as a string, so the form goes in through the serializer.
  const { data } = await call((options) => api.POST("/api/v1/agent/skills/upload", {
    ...options,
    body: { file: "" },
    bodySerializer: () => form,
  }), { timeoutSeconds: 150 });
  if (data.name === skill.name) {
    // The library has a skill of this name. Listing the plain name again would make duplicates.
    saved.overrides[skill.name] ??= { identifier };
    save();
  }
  return { status: "uploaded", identifier, content_md5, inventory_reported: await tryInventory() };
}
