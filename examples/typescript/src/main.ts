import { setTimeout as sleep } from "node:timers/promises";
import { applyBootstrap } from "./bootstrap.ts";
import { describe } from "./client.ts";
import { runCommands } from "./commands.ts";
import { saved } from "./home.ts";
import { reportChanges } from "./inventory.ts";
import { takeCommands } from "./queue.ts";
import { heartbeat, reportState } from "./status.ts";

async function repeat(task: () => Promise<void>, seconds: () => number): Promise<never> {
  for (;;) {
    await task().catch((error) => console.error(`${task.name}: ${describe(error)}`));
    await sleep(seconds() * 1000);
  }
}

// One loop does all work on skills, so a scan never sees half an install.
async function work(): Promise<void> {
  // A failed inventory must not hold up commands. The next round sends it again.
  await reportChanges().catch((error) => console.error(`inventory: ${describe(error)}`));
  await takeCommands();
  await runCommands();
}

// Unfinished commands are on disk, and run again after the next start.
process.on("SIGTERM", () => process.exit(0));

applyBootstrap();
await Promise.all([
  repeat(heartbeat, () => saved.session?.heartbeat_interval_seconds ?? 15),
  repeat(reportState, () => 5),
  repeat(work, () => saved.session?.command_poll_interval_seconds ?? 5),
]);
