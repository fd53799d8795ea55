"""Compares tool calls by their target and their values, however a model has spelt them.

A call's *target* is what it acts on: a file, a program with its first operand, or else the
arguments that name something, such as an id or a query. Values are compared by their words, so
case and punctuation do not matter, and `84.5` is `$84.50`.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from outlast.bench.context.items import FileEdit, FileRead, ToolCall

_NUMBER = r"\d+(?:,\d{3})*\.\d+|\d{1,3}(?:,\d{3})+"
# Outside ASCII each letter is a word, since some scripts put no space around a code.
_WORD = re.compile(rf"((?:{_NUMBER})(?![a-z0-9_]))|([a-z0-9_]+|\w)")
_ESCAPED_WHITESPACE = re.compile(r"\\+[nrt]")
_WORD_IN_A_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_BETWEEN_PATHS = re.compile(r"""[\s"'`,;|&<>()]+|\\+n""")
_BETWEEN_COMMANDS = re.compile(r"&&|\|\||[;|\n]")
_SHELL_WRAPPER = re.compile(r"^\S*sh -l?c ")
_ASSIGNMENT = re.compile(r"\w+=")

_READERS = {"awk", "bat", "cat", "grep", "head", "less", "nl", "rg", "sed", "tail"}
_COMMAND_KEYS = ("command", "cmd")
# An argument is of one of these kinds if the last word of its name is in the set.
_PATHS = {"path", "paths", "file", "files", "filename"}
_QUERIES = {"query", "queries", "q", "question", "search"}
_TARGETS = {"id", "ids", "url", "uri", "name", "key", "number", "pattern", *_PATHS, *_QUERIES}


@dataclass(frozen=True)
class ToolAction:
    """A tool call, whether the script or a model made it."""

    tool: str
    arguments: str
    paths: tuple[str, ...] = ()
    """The files that it reads or edits. These are known only for the script's calls."""

    @classmethod
    def of(cls, call: ToolCall) -> "ToolAction":
        if isinstance(call, FileRead):
            return cls(call.name, call.arguments, (call.path,))
        return cls(call.name, call.arguments, call.paths if isinstance(call, FileEdit) else ())

    @cached_property
    def values(self) -> dict[str, list[str]]:
        """The texts and numbers in each argument. Arguments that are no JSON object are one."""
        try:
            parsed = json.loads(self.arguments)
            named = parsed if isinstance(parsed, dict) else {"": parsed}
            return {key: [*_leaves(value)] for key, value in named.items()}
        except (ValueError, RecursionError):
            return {"": [self.arguments]}

    @cached_property
    def commands(self) -> list[list[str]]:
        """The words of each shell command that the call runs, other than `cd`."""
        line = " ".join(value for key in _COMMAND_KEYS for value in self.values.get(key, ()))
        commands = [
            [word.strip("\"'") for word in part.split() if not _ASSIGNMENT.match(word)]
            for part in _BETWEEN_COMMANDS.split(_SHELL_WRAPPER.sub("", line))
        ]
        return [command for command in commands if command and command[0] != "cd"]

    @property
    def program(self) -> str:
        """The name of the first program that the call runs, or "" if it runs none."""
        return self.commands[0][0].rpartition("/")[2] if self.commands else ""

    @property
    def runs_a_reader(self) -> bool:
        """Whether that program prints files, as `cat` does."""
        return self.program in _READERS

    @property
    def operands(self) -> list[str]:
        """The words after that program's name, without its flags."""
        words = self.commands[0][1:] if self.commands else []
        return [word for word in words if not word.startswith("-")]

    @cached_property
    def named_paths(self) -> set[str]:
        """All that could be a path in the arguments that are for paths, or else in any."""
        keys = [key for key in self.values if _last_word(key) in _PATHS] or self.values
        values = [value for key in keys for value in self.values[key]]
        pieces = [piece for value in values for piece in _BETWEEN_PATHS.split(value)]
        return {path.replace("\\", "/").removeprefix("./") for path in values + pieces if path}

    def values_for(self, key: str) -> list[str]:
        """Return the values of one argument, or of all if the call has none of that name."""
        if key in self.values:
            return self.values[key]
        return [value for values in self.values.values() for value in values]

    def names_path(self, path: str) -> bool:
        """Return whether the call names this file, by a longer or a shorter path."""
        path = path.replace("\\", "/").removeprefix("./")
        return any(
            named == path or named.endswith(f"/{path}") or path.endswith(f"/{named}")
            for named in self.named_paths
        )

    def has_target_of(self, scripted: "ToolAction") -> bool:
        """Return whether this call uses the same tool on the same target as the script's."""
        if self.tool != scripted.tool:
            return False
        if self.values == scripted.values:
            return True
        if scripted.paths:
            is_same_use = self.runs_a_reader == scripted.runs_a_reader
            return is_same_use and all(map(self.names_path, scripted.paths))
        if scripted.commands:
            if self.program != scripted.program:
                return False
            if not scripted.operands:
                return not self.operands
            return words_of(scripted.operands[0]) in words_of(" ".join(self.operands))
        keys = [key for key in scripted.values if _last_word(key) in _TARGETS]
        return all(
            any(_is_same_target(key, wanted, given) for given in self.values_for(key))
            for key in keys or [*scripted.values][:1]
            for wanted in scripted.values[key]
        )


def words_of(text: str) -> str:
    """Return a text's words in lower case between spaces, so that `in` matches whole words."""
    matches = _WORD.findall(_ESCAPED_WHITESPACE.sub(" ", text).casefold())
    return " ".join(["", *(word or _plain_number(number) for number, word in matches), ""])


def words_in_name(name: str) -> list[str]:
    """Return the words of a name such as `get_order` or `filePath`, in lower case."""
    return [word.lower() for word in _WORD_IN_A_NAME.findall(name)]


def is_query(key: str) -> bool:
    """Return whether an argument of this name is free text, which a model may put another way."""
    return _last_word(key) in _QUERIES


def _is_same_target(key: str, wanted: str, given: str) -> bool:
    """Return whether two values name the same thing. Free text need only share most words."""
    if words_of(wanted) == words_of(given):
        return True
    if len(wanted.split()) < 2 and not is_query(key):
        return False
    ours, theirs = (
        {word.removesuffix("s") for word in words_of(text).split()} for text in (wanted, given)
    )
    return 2 * len(ours & theirs) > min(len(ours), len(theirs))


def _last_word(key: str) -> str:
    return "".join(words_in_name(key)[-1:])


def _plain_number(number: str) -> str:
    digits = number.replace(",", "")
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits


def _leaves(value: object) -> Iterator[str]:
    """Yield the texts and numbers at any depth of a JSON value."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
