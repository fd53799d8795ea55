"""Clears the tool results of earlier turns, once there are enough of them.

For each call, it reads one line of JSON and writes one. Print all else to stderr.
"""

import json
import sys

BATCH_CHARACTERS = int(sys.argv[1])
CLEARED = "[Output cleared.]"

for line in sys.stdin:
    messages = json.loads(line)["messages"]  # These are in OpenAI's form, as are its "tools".
    turn_start = max(index for index, each in enumerate(messages) if each["role"] == "user")
    old = [each for each in messages[:turn_start] if each["role"] == "tool"]
    old = [each for each in old if each["content"] != CLEARED]
    # Clearing a little at every call would break the cache at every call.
    if sum(len(each["content"]) for each in old) >= BATCH_CHARACTERS:
        for result in old:
            result["content"] = CLEARED
    print(json.dumps({"messages": messages}), flush=True)
