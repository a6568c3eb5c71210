// mcp_client.mjs GENERATION URL: lists and calls tools with the official SDK, and prints each outcome as JSON.
const [generation, url] = process.argv.slice(2);
const {Client, StreamableHTTPClientTransport} = generation === "modern" ? await import("@modelcontextprotocol/client") : {
  ...await import("@modelcontextprotocol/sdk/client/index.js"),
  ...await import("@modelcontextprotocol/sdk/client/streamableHttp.js"),
};

const client = new Client({name: "agent", version: "1"}, {versionNegotiation: {mode: {pin: "2026-07-28"}}});
const headers = {Authorization: `Bearer ${process.env.API_KEY}`};
await client.connect(new StreamableHTTPClientTransport(new URL(url), {requestInit: {headers}}));
console.log(JSON.stringify((await client.listTools()).tools.map((tool) => tool.name)));
for (const [name, path] of [["erase", "docs/a"], ["read", "keys/a"], ["read", "docs/a"]]) {
  const outcome = await client.callTool({name, arguments: {path}}).then(
    (result) => result.content[0].text, (error) => ({kind: error.name, code: error.code, data: error.data}));
  console.log(JSON.stringify(outcome));
}
await client.close();
