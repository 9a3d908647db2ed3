import { api, call } from "./client.ts";
import { save, saved } from "./home.ts";

/** Moves all pending commands to disk, because the server delivers each only once. */
export async function takeCommands(): Promise<void> {
  for (;;) {
    const { data } = await call((options) => api.GET("/api/v1/agent/commands/next", options));
    if (!data.command) return;
    saved.queue.push(data.command);
    save();
  }
}
