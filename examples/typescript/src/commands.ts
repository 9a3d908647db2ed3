// Carries out stored commands and delivers their results.
import { health } from "./bootstrap.ts";
import { agent_id, api, call, describe } from "./client.ts";
import type { Agent, Command, Commands } from "./contract.ts";
import { save, saved } from "./home.ts";
import { reportInventory } from "./inventory.ts";
import { collectSkill, installSkill } from "./skills.ts";
import { reportState, sample } from "./status.ts";

async function execute(command: Command) {
  switch (command.command_type) {
    case "health_check":
      await reportState();
      return { health } satisfies Commands["HealthResult"];
    case "collect_system_info":
      await reportState();
      return { system_info: sample() } satisfies Commands["SystemInfoResult"];
    case "sync_skill_inventory":
    case "refresh_skill_inventory":
      return { mode: "full", skill_count: await reportInventory("full") } satisfies Commands["InventoryResult"];
    case "install_skill":
    case "update_skill":
      return installSkill(command);
    case "collect_skill_package":
      return collectSkill(command);
    default:
      throw new Error(`this agent does not support ${command.command_type}`);
  }
}

async function run(command: Command): Promise<void> {
  const params = { path: { id: command.id } };
  // A finish needs no start, so the work goes on if this fails.
  await call((options) => api.POST("/api/v1/agent/commands/{id}/start", { ...options, params, body: { agent_id } }))
    .catch((error) => console.error(`start of command ${command.id}: ${describe(error)}`));
  let body: Agent["FinishCommandRequest"];
  try {
    body = { agent_id, status: "succeeded", result: await execute(command) };
  } catch (error) {
    body = { agent_id, status: "failed", error_message: describe(error) };
  }
  await call(
    (options) => api.POST("/api/v1/agent/commands/{id}/finish", { ...options, params, body }),
    { attempts: Infinity },
  ).catch((error) => console.error(`finish of command ${command.id}: ${describe(error)}`));
}

export async function runCommands(): Promise<void> {
  while (saved.queue[0]) {
    await run(saved.queue[0]);
    saved.queue.shift();
    save();
  }
}
