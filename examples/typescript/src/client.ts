// Calls to the server: the session, timeouts and retries.
import { setTimeout as sleep } from "node:timers/promises";
import createClient from "openapi-fetch";
import type { Agent, Paths } from "./contract.ts";
import { save, saved, setting } from "./home.ts";

const instance_id = Number(setting("INSTANCE_ID"));
const bootstrapToken = setting("BOOTSTRAP_TOKEN");
export const agent_id = `example-${instance_id}-main`;
export const api = createClient<Paths>({ baseUrl: setting("BASE_URL") });

// Every x-permanent-errors text of the routes in use. Type generation leaves extensions out.
const PERMANENT = [
  "Data too long", "Incorrect string value", "Incorrect datetime value",
  "only .zip skill archives are supported", "failed to read zip", "failed to open zip entry",
  "archive must contain", "must contain exactly one skill directory", "must contain SKILL.md",
  "skill package md5 mismatch", "skill scanner is disabled", "skill package scan failed",
  "Object name contains unsupported characters", "invalid skill version",
  "skill version not found", "skill blob not found", "The specified key does not exist",
];

/** A failure that trying again cannot cure. */
class Refusal extends Error {}

/** An error's text without tokens, which the server can echo. */
export function describe(error: unknown): string {
  const text = error instanceof Error ? error.message : String(error);
  return text.replace(/agt_(boot|sess)_[\w-]+/g, "[token]").slice(0, 2000);
}

type Reply<T> = { data?: T; error?: Agent["ErrorResponse"]; response: Response };

function unwrap<T>({ data, error, response: { ok, status } }: Reply<T>): T {
  if (ok && data !== undefined) return data;
  const text = `HTTP ${status}: ${error?.error ?? "unexpected body"}`;
  const transient = ok || status === 401 || status === 429 || status >= 500;
  if (transient && !PERMANENT.some((part) => text.includes(part))) throw new Error(text);
  throw new Refusal(text);
}

// Register, heartbeat and state report rewrite the same rows, so they take turns.
let lastTurn: Promise<unknown> = Promise.resolve();
function inTurn<T>(work: () => Promise<T>): Promise<T> {
  const result = lastTurn.then(work);
  lastTurn = result.catch(() => {});
  return result;
}

const authorized = (token: string, seconds: number) => ({
  headers: { Authorization: `Bearer ${token}` },
  signal: AbortSignal.timeout(seconds * 1000),
});

async function sessionToken(): Promise<string> {
  if (!saved.session) {
    const reply = await api.POST("/api/v1/agent/register", {
      ...authorized(bootstrapToken, 5),
      body: { instance_id, agent_id, agent_version: "0.1.0", protocol_version: "v1" },
    });
    saved.session = unwrap(reply).data;
    save();
  }
  return saved.session.session_token;
}

/** Makes a call, registering first if need be, and repeats it after a failure that can pass. */
export async function call<T>(
  send: (options: ReturnType<typeof authorized>) => Promise<Reply<T>>,
  { attempts = 6, timeoutSeconds = 5, exclusive = false } = {},
): Promise<T> {
  async function sendWith(token: string): Promise<T> {
    const reply = await send(authorized(token, timeoutSeconds));
    // A late 401 must not discard a newer session.
    if (reply.response.status === 401 && saved.session?.session_token === token) {
      delete saved.session;
    }
    return unwrap(reply);
  }
  for (let attempt = 1; ; attempt++) {
    try {
      if (exclusive) return await inTurn(async () => sendWith(await sessionToken()));
      return await sendWith(saved.session?.session_token ?? (await inTurn(sessionToken)));
    } catch (error) {
      if (error instanceof Refusal || attempt >= attempts) throw error;
      console.error(`trying again after: ${describe(error)}`);
      await sleep(Math.min(250 * 2 ** attempt, 10_000));
    }
  }
}
