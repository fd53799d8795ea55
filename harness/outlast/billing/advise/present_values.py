"""Infers the present values of an agent's settings, and its version, from the newest sessions."""

import re
from collections import Counter
from collections.abc import Sequence

from outlast.billing.advise.agent_settings import Setting, Value
from outlast.billing.advise.sessions import StoredSession

# A prompt this many times the size at which the agent once compacted shows that it no longer does.
_OUTGROWN = 1.15


def inferred_value(setting: Setting, sessions: Sequence[StoredSession]) -> Value:
    """Return the value that the most recent sessions show, or None if none shows any."""
    newest_first = [each for each in _newest_first(sessions) if setting.now(each.seen) is not None]
    if not newest_first:
        return None
    # A session too short to meet a limit says nothing about it.
    telling = [
        session.seen
        for session in newest_first
        if any(setting.acts(session.seen, value) for value in setting.values)
    ] or [newest_first[0].seen]
    if not (threshold := setting.threshold):
        return setting.now(telling[0])
    longest_since = 0
    for seen in (session.seen for session in newest_first):
        if seen.compacts_at and longest_since <= _OUTGROWN * seen.compacts_at:
            return setting.now(seen)
        longest_since = max(longest_since, seen.longest_prompt)
    # No recent session met a limit, so it is at least as loose as any that the logs show.
    return setting.now(max(telling, key=lambda seen: threshold(seen, setting.now(seen))))


def is_worth_trying(setting: Setting, now: Value, value: Value) -> bool:
    """Return whether a value differs from the present one, and for a limit, is the stricter."""
    if type(value) is not int or now is None:
        return bool(value != now)
    mildest, *_, harshest = setting.values
    return bool(value < now if harshest < mildest else value > now)


def newest_version(sessions: Sequence[StoredSession]) -> str:
    """Return the highest version of the agent that the logs name, or "" if they name none."""
    versions = (".".join(map(str, version_numbers(each.seen.version))) for each in sessions)
    return max(versions, key=version_numbers)


def version_numbers(version: str) -> tuple[int, ...]:
    """Return a version as numbers that can be compared. A development build has none."""
    match = re.match(r"(\d{1,6})\.(\d{1,6})\.(\d{1,6})", version)
    numbers = tuple(map(int, match.groups())) if match else ()
    return numbers if any(numbers) else ()


def models_by_cost(sessions: Sequence[StoredSession]) -> list[str]:
    """Return the sessions' models, the one on which most was spent first."""
    spent: Counter[str] = Counter()
    for session in sessions:
        spent.update({session.seen.model: session.recorded_cost})
    return [model for model, _ in spent.most_common()]


def _newest_first(sessions: Sequence[StoredSession]) -> list[StoredSession]:
    return sorted(sessions, key=lambda each: (each.ended, each.recorded_cost), reverse=True)
