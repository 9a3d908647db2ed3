import type * as agent from "../generated/agent.js";
import type * as bootstrap from "../generated/bootstrap.js";
import type * as commands from "../generated/commands.js";

export type Paths = agent.paths;
export type Agent = agent.components["schemas"];
export type Bootstrap = bootstrap.components["schemas"];
export type Commands = commands.components["schemas"];
export type Command = NonNullable<Agent["Command"]>;

// The contract does not tie a payload's type to its command_type, so fields are checked on use.
export function payloadText(command: Command, key: keyof Agent["SkillPayload"]): string {
  const value = command.payload?.[key];
  if (typeof value !== "string" || value === "") throw new Error(`the payload has no ${key}`);
  return value;
}
