// The Vercel AI SDK's pruneMessages as a filter. Outlast's messages are in OpenAI's form, so they
// are converted to the SDK's and back.
import { createInterface } from "node:readline";
import { pruneMessages } from "ai";

const toolCalls = `before-last-${process.argv[2]}-messages`;

for await (const line of createInterface({ input: process.stdin })) {
  const messages = toSdk(JSON.parse(line).messages);
  const pruned = pruneMessages({ messages, toolCalls, emptyMessages: "remove" });
  console.log(JSON.stringify({ messages: pruned.flatMap(toOpenAi) }));
}

// Each call and result keeps its `original`, so that what is not pruned goes back as it came.
function toSdk(messages) {
  const toolNames = new Map();
  const converted = [];
  for (const message of messages) {
    if (message.role === "tool") {
      const toolCallId = message.tool_call_id;
      const toolName = toolNames.get(toolCallId);
      const output = { type: "text", value: message.content };
      // The SDK holds all results of one reply in one message.
      if (converted.at(-1)?.role !== "tool") converted.push({ role: "tool", content: [] });
      converted.at(-1).content.push({ type: "tool-result", toolCallId, toolName, output, original: message });
    } else if (message.tool_calls || message.reasoning_content) {
      const content = [];
      if (message.reasoning_content) content.push({ type: "reasoning", text: message.reasoning_content });
      if (message.content) content.push({ type: "text", text: message.content });
      for (const call of message.tool_calls ?? []) {
        const { name: toolName, arguments: input } = call.function;
        toolNames.set(call.id, toolName);
        content.push({ type: "tool-call", toolCallId: call.id, toolName, input, original: call });
      }
      converted.push({ role: "assistant", content, hasParts: true });
    } else {
      converted.push(message);
    }
  }
  return converted;
}

function toOpenAi(message) {
  if (message.role === "tool") return message.content.map((part) => part.original);
  if (!message.hasParts) return message;
  const textOf = (type) => message.content.find((part) => part.type === type)?.text;
  const calls = message.content.filter((part) => part.type === "tool-call");
  return {
    role: "assistant",
    content: textOf("text") ?? (calls.length ? null : ""),
    reasoning_content: textOf("reasoning"),
    tool_calls: calls.length ? calls.map((part) => part.original) : undefined,
  };
}
