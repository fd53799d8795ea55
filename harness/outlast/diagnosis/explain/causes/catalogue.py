"""Lists every cause that `explain` can report, with the advice for each."""

from enum import StrEnum


class Cause(StrEnum):
    """Why a request lost its cache. The values appear in reports and in JSON."""

    CLOCK = "clock"
    COUNTER = "counter"
    RANDOM_ID = "random-id"
    PATH = "path"
    MEMORY = "memory"
    TOOLS_ADDED = "tools-added"
    TOOLS_REMOVED = "tools-removed"
    TOOLS_REORDERED = "tools-reordered"
    TOOLS_EDITED = "tools-edited"
    KEY_ORDER = "key-order"
    ARGUMENTS = "arguments-reserialised"
    CALL_IDS = "call-ids-rewritten"
    REMINDER = "reminder-removed"
    PRUNED = "result-pruned"
    SUPERSEDED = "result-superseded"
    REASONING = "reasoning-stripped"
    WHITESPACE = "whitespace"
    REORDERED = "messages-reordered"
    MOVED = "message-moved"
    WINDOW = "sliding-window"
    COMPACTION = "compaction"
    MODEL = "model-changed"
    CACHE_KEY = "cache-key-changed"
    EFFORT = "effort-changed"
    TOOL_CHOICE = "tool-choice-changed"
    SCHEMA = "output-schema-changed"
    BILLING_LINE = "billing-line"
    EDITED = "edited"
    # These breaks come from an agent's log, which shows less than the requests would.
    SYSTEM = "system-changed"
    TOOLS = "tools-changed"
    PARAMETERS = "parameters-changed"
    HISTORY = "history-changed"
    RESUMED = "session-resumed"
    # These are warnings: the history only grew, but its cache markers prevented a hit.
    NO_MARKERS = "no-markers"
    UNMARKED = "history-unmarked"
    STUCK = "marker-stuck"
    LOOKBACK = "lookback-exceeded"
    TOO_MANY = "too-many-markers"
    LIFETIMES = "lifetimes-out-of-order"
    MINIMUM = "below-minimum"
    # These are misses. They are the provider's doing, except that UNKNOWN may be anyone's.
    UNKNOWN = "unknown"
    EXPIRY = "expiry"
    PROVIDER = "provider-miss"


ADVICE = {
    Cause.CLOCK: "Put the time in the newest user message, and leave it there once sent.",
    Cause.COUNTER: "Put the running figure in the newest message, and leave it there once sent.",
    Cause.RANDOM_ID: "Generate the id once for the conversation, or send it in a header.",
    Cause.PATH: "Fix the path when the conversation starts. Report a new one in a new message.",
    Cause.MEMORY: "Attach what is recalled to the new turn, and leave earlier recalls as sent.",
    Cause.TOOLS_ADDED: "Declare every tool from the first call, or defer it behind a tool search.",
    Cause.TOOLS_REMOVED: (
        "Keep the whole list, also when asking for a summary, and restrict it with tool_choice."
    ),
    Cause.TOOLS_REORDERED: "Sort the tools by name.",
    Cause.TOOLS_EDITED: "Freeze the definitions, and say what is new in a message.",
    Cause.KEY_ORDER: "Serialise with a fixed key order, and look for a proxy that re-encodes JSON.",
    Cause.ARGUMENTS: "Send back the model's own arguments string. Do not parse and rebuild it.",
    Cause.CALL_IDS: "Keep each call's first id, or derive the id from the call.",
    Cause.REMINDER: "Store the reminder with the history, best as a message of its own.",
    Cause.PRUNED: "Shorten output when it first arrives, or prune rarely and in large batches.",
    Cause.SUPERSEDED: "Leave the old copy, and answer a repeated read with a short note.",
    Cause.REASONING: "Send reasoning back on every later call, or on none.",
    Cause.WHITESPACE: "Trim and normalise text before it is first sent, and never afterwards.",
    Cause.REORDERED: "Store messages in the order first sent, parallel tool results included.",
    Cause.MOVED: "Leave the message where it was first sent. Append a new one when it changes.",
    Cause.WINDOW: "Drop many turns at once, so that most calls only append.",
    Cause.COMPACTION: "Compact rarely. Keep the system prompt and older summaries unchanged.",
    Cause.MODEL: "Each model has its own cache. Keep one, and give other work to a sub-agent.",
    Cause.CACHE_KEY: "Send the same cache key on every call of the conversation.",
    Cause.EFFORT: "Keep the effort fixed: several providers write it into the prompt's opening.",
    Cause.TOOL_CHOICE: "Keep tool_choice fixed, and ask for the tool in the newest message.",
    Cause.SCHEMA: "Keep one output schema that covers every step. It comes before the messages.",
    Cause.BILLING_LINE: (
        "This endpoint does not strip Claude Code's billing line. "
        "Set CLAUDE_CODE_ATTRIBUTION_HEADER=0."
    ),
    Cause.SYSTEM: "Change instructions, memory files and modes between sessions, not within one.",
    Cause.TOOLS: "Connect MCP servers and plugins before the session starts, not during it.",
    Cause.PARAMETERS: "Choose effort, thinking and speed when the session starts, and keep them.",
    Cause.HISTORY: "The agent removed or rewrote earlier messages. Have it do so less often.",
    Cause.RESUMED: "A restart rebuilds the prompt. Leave the agent running between turns.",
    Cause.NO_MARKERS: "Nothing is cached without a marker. Put cache_control on the last block.",
    Cause.UNMARKED: "Put a cache marker on the last block of the newest message too.",
    Cause.STUCK: "Move the last cache marker to the last block of each new request.",
    Cause.LOOKBACK: "Keep a second cache marker where the request before had its last one.",
    Cause.TOO_MANY: "Take the old cache markers off the history when you add the new one.",
    Cause.LIFETIMES: "Put every 1h cache marker before the first 5m one, or use one lifetime.",
    Cause.MINIMUM: "Nothing this short is cached. Lengthen the fixed opening, if that pays.",
    Cause.UNKNOWN: "The log does not show why. Run the agent through `outlast record` to see.",
    Cause.EDITED: "Find the code that rewrites this, and have it append a new message.",
    Cause.EXPIRY: "Ask for a longer cache lifetime, if the pauses are common enough to pay for it.",
    Cause.PROVIDER: (
        "The request was sound. Send the same cache key or session id each time, and pin one "
        "upstream provider."
    ),
}
BEYOND_ANY_LIFETIME = (
    "There is none: the pause outlasts every cache that this provider offers. "
    "Compact before such a pause, or start a new session after it."
)
