// The official SDK's client. Reads one JSON request from each line, and prints one answer.
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';

const load = createRequire(process.argv[2] + '/');
const { Client } = load('@modelcontextprotocol/sdk/client/index.js');
const { StreamableHTTPClientTransport } = load('@modelcontextprotocol/sdk/client/streamableHttp.js');
const { ToolListChangedNotificationSchema } = load('@modelcontextprotocol/sdk/types.js');

const client = new Client({ name: 'test', version: '1' });
let changes = 0;
client.setNotificationHandler(ToolListChangedNotificationSchema, () => changes++);
await client.connect(new StreamableHTTPClientTransport(new URL(process.env.MCP_GATEWAY_URL)));
const patience = { timeout: 170000 };
for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  const answer = request === 'changes' ? changes
    : request === 'list' ? (await client.listTools({}, patience)).tools.map((tool) => tool.name)
    : await client.callTool(request, undefined, patience);
  console.log(JSON.stringify(answer));
}
await client.close();
