"""Holds the warnings about an agent's trial, such as an event that the agent could not play."""

COMPACTION = (
    "The scripted compaction was played as a new session that starts from the summary, "
    "not by the agent's own command."
)
UNPLAYED_COMPACTION = (
    "A scripted compaction was not played, since it keeps steps or comes within a turn. "
    "The agent went on with its whole history."
)
UNPLAYED_RESTART = (
    "A restart was not played. That takes `resume` in the agent's file, and the start of a turn."
)
UNPLAYED_TOOLS = (
    "`add_tools` was not played, since a coding agent brings its own tools. "
    "Other arms pay for a cache break there, and the agent does not."
)
LATE_CHANGE = (
    "The tools or the system prompt changed within a turn. "
    "The agent heard of that only with its next message."
)
PAUSE = (
    "A pause let the cache expire without moving the agent's own timers, "
    "so it could not keep the cache warm or compact while idle."
)
SEPARATE_SUB_AGENT = (
    "Each sub-agent was played by a new process of the agent, with its full prompt."
)
INTERRUPTION = "An interrupted turn was ended by a short reply, which is charged as a side call."
NO_MESSAGE = 'A turn with no user message was started with "Continue."'
UNSENT_REASONING = (
    "Reasoning is charged as output, but only Chat Completions gives it to an agent to send back."
)
INLINE_FILES = (
    "A file that the agent had dropped could not be pasted in again, so it counts as lost. "
    "Use a scenario with `tool_style: native`."
)
OTHER_MODEL = "It asked another model for some steps. Those are charged at this run's prices."
FAILED_EDIT = (
    "Its edit tool refused an edit, as some do for a file that was never read. "
    "Its error stands in the history in place of the result."
)
NO_MARKERS = (
    "It called Claude's API without a cache marker, so those calls were not cached. "
    "To use the cache, add `cache_control` to its requests."
)
OWN_WINDOW = "It cannot be told the trial's window, so it compacts by its own model's."
