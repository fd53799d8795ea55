"""Makes and removes the salt that keeps a trial out of every other trial's cache.

The salt is a line of random digits at the start of the prompt, so no two trials share a prefix.
"""

import json
import random
from typing import TypeVar

from outlast.llm.prompt.messages import Interned, Request, compact_json, digest, json_bytes

V = TypeVar("V", bound=Interned)
# A salt is digits, because any twelve are the same number of tokens in the usual tokenizers.
SALT_DIGITS = 12


def new_salt(rng: random.Random) -> str:
    return "".join(rng.choices("0123456789", k=SALT_DIGITS))


def session_id(salt: str) -> str:
    """Returns a trial's salt in a form that fits any header or id field."""
    return f"outlast-{digest(json_bytes(salt))}"


def unsalted(request: Request, salt: str) -> Request:
    """Returns the request without the salt line, and without any parameter that holds the salt."""
    salt_line = json_bytes(f"{salt}\n")[1:-1]

    def cleaned(value: V) -> V:
        return type(value).of(json.loads(value.json.replace(salt_line, b"", 1)))

    if not salt:
        return request
    messages = (*map(cleaned, request.messages[:1]), *request.messages[1:])
    salt_forms = (salt, session_id(salt))
    params = {
        name: value
        for name, value in request.params.items()
        if not any(form in compact_json(value) for form in salt_forms)
    }
    return Request(messages, request.tools and cleaned(request.tools), params)
