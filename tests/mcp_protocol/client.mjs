// Lists the tools and calls one twice, with an official TypeScript client. Prints what it saw.
const [flavour, url, token, name] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } =
  flavour === "sdk-1"
    ? {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      }
    : await import("@modelcontextprotocol/client");

const options = flavour === "current" ? { versionNegotiation: { mode: "auto" } } : {};
const client = new Client({ name: "test", version: "1" }, options);
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit });
await client.connect(transport);
const { tools } = await client.listTools();
const call = () => client.callTool({ name, arguments: { a: 1 } });
const results = [await call(), await call()];
console.log(JSON.stringify({ version: transport.protocolVersion, names: tools.map((tool) => tool.name), results }));
await client.close();
