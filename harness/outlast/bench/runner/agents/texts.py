"""Makes a script's texts safe to give to a coding agent, and finds them in what an agent sends."""

from collections.abc import Iterator

from outlast.io.read.fields import parsed

# This many characters from the start or the end of a text are enough to know it by.
_EXCERPT = 40


def as_plain_message(text: str) -> str:
    """Return a user's message in a form that a coding agent does not act on by itself.

    Agents run a message that starts with / or ! as a command, and attach the file that @ names.
    """
    escaped = without_mentions(text)
    return escaped if escaped.lstrip()[:1].isalnum() else f"Message: {escaped}"


def without_mentions(text: str) -> str:
    """Return the text with a backslash before each @, so that none names a file."""
    return text.replace("@", "\\@")


def holds_lines(sent: str, text: str) -> bool:
    """Return whether `sent` has every line of `text`, in order, whatever stands between them."""
    position = 0
    for line in filter(None, map(str.strip, text.splitlines())):
        position = sent.find(line, position)
        if position < 0:
            return False
        position += len(line)
    return True


def unwrapped(text: str) -> str:
    """Return a result's text, followed by the texts inside it if it is JSON."""
    inner = parsed(text) if text[:1] in ("{", "[", '"') else text
    return text if inner is text else "\n".join([text, *_texts_in(inner)])


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(inner)


def quotes(sent: str, text: str) -> bool:
    """Return whether `sent` has the start or the end of a text, which the agent may have cut."""
    return bool(text.strip()) and (first_words(text) in sent or last_words(text) in sent)


def first_words(text: str) -> str:
    return text.strip().partition("\n")[0][:_EXCERPT].strip()


def last_words(text: str) -> str:
    return text.strip().rpartition("\n")[2][-_EXCERPT:].strip()
