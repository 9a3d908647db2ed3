// An MCP server with one tool, on standard input and output.
const results = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "dice", version: "1" },
  }),
  "tools/call": () => ({ content: [{ type: "text", text: "A six." }] }),
  "tools/list": () => ({
    tools: [{ name: "roll_dice", description: "Rolls.", inputSchema: { type: "object" } }],
  }),
};

require("node:readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const { id, method, params } = JSON.parse(line);
    if (id !== undefined) {
      console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method]?.(params) ?? {} }));
    }
  });
