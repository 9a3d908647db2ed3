// Heartbeats and state reports.
import fs from "node:fs";
import os from "node:os";
import { health } from "./bootstrap.ts";
import { agent_id, api, call } from "./client.ts";
import type { Agent } from "./contract.ts";
import { home } from "./home.ts";

// This agent manages no runtime, so it cannot claim that one runs.
const openclaw_status = "unknown";

function interfaces(): Agent["NetworkInterface"][] {
  const addressed = os.networkInterfaces();
  return fs.readFileSync("/proc/net/dev", "utf8").trim().split("\n").slice(2).map((line) => {
    const [name = "", ...counters] = line.trim().split(/[:\s]+/);
    const status = name in addressed ? "up" : "down";
    return { name, status, rx_bytes: Number(counters[0]), tx_bytes: Number(counters[8]) };
  });
}

export function sample(): Agent["SystemInfo"] {
  const [one = 0, five = 0, fifteen = 0] = os.loadavg();
  const { blocks, bavail, bsize } = fs.statfsSync(home);
  return {
    sampled_at: new Date().toISOString(),
    cpu: { cores: os.availableParallelism(), load: { "1m": one, "5m": five, "15m": fifteen } },
    memory: { mem_total_bytes: os.totalmem(), mem_available_bytes: os.freemem() },
    disk: { root_total_bytes: blocks * bsize, root_free_bytes: bavail * bsize },
    network: { interfaces: interfaces() },
  };
}

export async function heartbeat(): Promise<void> {
  const body = { agent_id, openclaw_status };
  await call((options) => api.POST("/api/v1/agent/heartbeat", { ...options, body }), { exclusive: true });
}

export async function reportState(): Promise<void> {
  await call((options) => {
    const body = { agent_id, runtime: { openclaw_status }, system_info: sample(), health };
    return api.POST("/api/v1/agent/state/report", { ...options, body });
  }, { exclusive: true });
}
