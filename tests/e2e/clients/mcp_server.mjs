// mcp_server.mjs ADDRESS CERTIFICATE KEY: the official SDK's server, for both generations. It prints each call.
import {readFileSync} from "node:fs";
import {createServer} from "node:https";
import {Readable} from "node:stream";
import {McpServer, createMcpHandler} from "@modelcontextprotocol/server";
import {z} from "zod";

const [address, certificate, key] = process.argv.slice(2);
const handler = createMcpHandler((context) => {
  const server = new McpServer({name: "files", version: "1"});
  for (const name of ["read", "erase"]) {
    server.registerTool(name, {inputSchema: z.object({path: z.string()})}, ({path}) => {
      console.log(context.era, name, path);
      return {content: [{type: "text", text: `${name} ${path}`}]};
    });
  }
  return server;
});

createServer({cert: readFileSync(certificate), key: readFileSync(key)}, async (request, response) => {
  if (request.headers.authorization !== `Bearer ${process.env.SECRET}`) return response.writeHead(401).end();
  const {method, headers} = request;
  const body = method === "POST" ? Readable.toWeb(request) : null;
  const reply = await handler.fetch(new Request(`https://${headers.host}${request.url}`, {method, headers, body, duplex: "half"}));
  response.writeHead(reply.status, Object.fromEntries(reply.headers));
  for await (const piece of reply.body ?? []) response.write(piece);
  response.end();
}).listen(443, address, () => console.log("listening"));
