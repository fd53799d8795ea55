// An agent on the Vercel AI SDK, which clears old tool results in `prepareStep`.
// npm install ai @ai-sdk/openai-compatible
import { createInterface } from "node:readline";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, jsonSchema, tool } from "ai";

const { OUTLAST_BASE_URL, OUTLAST_MODEL, OUTLAST_TOOL_URL } = process.env;
const model = createOpenAICompatible({ name: "outlast", baseURL: OUTLAST_BASE_URL })(OUTLAST_MODEL);
const keep = Number(process.argv[2]);

// The strategy under test: every tool result but the newest `keep` is replaced by a stub.
function prepareStep({ messages }) {
  const results = messages.flatMap((message) => (message.role === "tool" ? message.content : []));
  const old = new Set(results.slice(0, Math.max(0, results.length - keep)));
  const cleared = (part) =>
    old.has(part) ? { ...part, output: { type: "text", value: "[cleared]" } } : part;
  return {
    messages: messages.map((message) =>
      message.role === "tool" ? { ...message, content: message.content.map(cleared) } : message,
    ),
  };
}

// Outlast has the result of every tool call that its model makes.
async function execute(_input, { toolCallId }) {
  const body = JSON.stringify({ id: toolCallId });
  const response = await fetch(OUTLAST_TOOL_URL, { method: "POST", body });
  return response.text();
}

const history = [];
for await (const line of createInterface({ input: process.stdin })) {
  const turn = JSON.parse(line);
  const tools = Object.fromEntries(
    turn.tools.map(({ function: { name, description, parameters } }) => [
      name,
      tool({ description, inputSchema: jsonSchema(parameters), execute }),
    ]),
  );
  history.push({ role: "user", content: turn.user });
  const { response } = await generateText({
    model,
    system: turn.system,
    messages: history,
    tools,
    prepareStep,
    stopWhen: () => false, // The turn goes on until the model replies without a tool call.
  });
  history.push(...response.messages);
  console.log(JSON.stringify({ done: true }));
}
