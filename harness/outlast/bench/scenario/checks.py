"""Checks the rules of a scenario that go beyond the type of each key."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from outlast import bundled
from outlast.bench.scenario.entries import count_turns
from outlast.bench.scenario.ranges import most
from outlast.bench.scenario.schema import Action, Events, Scenario, Step, TextSource, Turn
from outlast.bench.scenario.texts import generated_arguments, line_range, name_fault
from outlast.errors import suggest
from outlast.io.read import limits
from outlast.io.read.yaml_files import Place, YamlDocument

Picks = Mapping[str, Sequence[str]]
"""The values that each `pick` variable in scope can take."""

_EVENT_KEYS = set(Events.model_fields)
# These keys may stand on a turn that only groups other turns.
_GROUP_KEYS = {"repeat", "turns", "pick", *_EVENT_KEYS}
# An action is of the first kind whose key it has, and may have only the keys of that kind.
_KEYS_BY_ACTION = {
    "read": {"read", "lines", "tool", "arguments", "output"},
    "edit": {"edit", "change", "tool", "arguments", "output"},
    "run": {"run", "tool", "arguments", "output", "plant", "depth"},
    "tool": {"tool", "arguments", "output", "plant", "depth"},
    "parallel": {"parallel"},
    "agent": {"agent"},
}
# These keys describe the model call of a step, whatever its action.
_CALL_KEYS = {"say", "reasoning", "recorded", "uses"}
# `uses` refers to a part by an id and a suffix. The bare id means the result of a call.
_CALL_SUFFIXES = ("", ".arguments")
_REPLY_SUFFIXES = (".reply", ".reasoning")


class ScenarioChecker:
    """Walks a scenario in the order of play, so that it knows what came before each step."""

    def __init__(self, scenario: Scenario, document: YamlDocument) -> None:
        self.scenario = scenario
        self.error = document.error
        self.planted: set[str] = set()
        self.quotable: dict[str, str] = {}
        """The names that `uses` may refer to so far in this conversation, and their suffixes."""
        self.inline = scenario.tool_style == "inline"

    def check(self) -> None:
        """Raise an error that names the place and the fix, for the first rule that is broken."""
        scenario = self.scenario
        fan_out = scenario.fan_out
        for index, arm in enumerate(scenario.arms):
            if re.search(r"[/\\]|\.py\b", arm):
                fix = f"Pass it yourself: --arm {arm}"
                raise self.error(("arms", index), f"a scenario cannot run code from a file. {fix}")
        for key, model in scenario.models.items():
            if model.provider not in bundled.providers():
                fix = suggest(model.provider, bundled.providers())
                raise self.error(("models", key, "provider"), f"no such bundled profile. {fix}")
        self._check_variables(scenario.paths, ("paths",))
        self._check_size(scenario.system, ("system",))
        conversations = fan_out.lanes * fan_out.copies if fan_out else 1
        steps = self._check_turns(scenario.turns, ("turns",), {})
        for what, count, limit in (
            ("turns", conversations * count_turns(scenario.turns), limits.TURNS),
            ("steps", conversations * steps, limits.STEPS),
        ):
            if count > limit:
                problem = f"{count:,} {what} in all is over the limit of {limit:,}. Lower `repeat`."
                raise self.error(("turns",), problem)

    def _check_turns(self, turns: Sequence[Turn], place: Place, picks: Picks) -> int:
        """Check the turns, and count their steps."""
        return sum(
            most(turn.repeat) * self._check_turn(turn, (*place, index), {**picks, **turn.pick})
            for index, turn in enumerate(turns)
        )

    def _check_turn(self, turn: Turn, place: Place, picks: Picks) -> int:
        """Check a turn or a group, and count the steps of one repeat."""
        self._check_variables(turn.pick, (*place, "pick"))
        self._check_model(turn, place)
        self._check_model(turn.before_reply or turn, (*place, "before_reply"))
        if turn.turns:
            self._allow_only(
                turn.model_fields_set, _GROUP_KEYS, place, "`turns`", "Move it into a turn."
            )
            return self._check_turns(turn.turns, (*place, "turns"), picks)
        if not turn.user and (not self.scenario.imported_from or turn.plant or turn.ask):
            raise self.error(place, "`user` is missing. Add the user's message, or a `turns` list.")
        if turn.interrupted:
            if self.inline or not any(step.makes_call for step in turn.steps):
                raise self.error(
                    place,
                    "only a native turn with steps can be `interrupted`. Give this turn a "
                    "`reply` instead.",
                )
            unused = {"reply", "reasoning", "needs", "ask", "uses", "id", "recorded"}
            unused |= {"reply_idle", "before_reply"}
            allowed = turn.model_fields_set - unused
            self._allow_only(turn.model_fields_set, allowed, place, "`interrupted`", "Remove one.")
        elif turn.reply is None:
            raise self.error(place, "`reply` is missing or empty. Add one, such as {tokens: 200}.")
        self._plant_facts(turn.plant, (*place, "plant"))
        self._check_files(turn.needs, (*place, "needs"), picks)
        steps = self._check_steps(turn.steps, (*place, "steps"), picks)
        user_texts: list[TextSource | None] = [*turn.injected, *turn.user]
        if self.inline:
            # Inline results are pasted into the user's message.
            actions = (action for step in turn.steps for action in step.actions)
            user_texts += [text for action in actions for text in self._texts_of(action)]
        self._check_size(user_texts, place)
        self._check_uses(turn.uses, (*place, "uses"))
        self._register_id(turn.id, _REPLY_SUFFIXES, place)
        for name in turn.ask:
            if name not in self.planted:
                fix = f"Add `plant: {name}` to an earlier turn or command."
                raise self.error((*place, "ask"), f"the fact {name!r} is not planted yet. {fix}")
        return steps + 1

    def _check_steps(self, steps: Sequence[Step], place: Place, picks: Picks) -> int:
        """Check the steps, and count them together with those of their sub-agents."""
        count = len(steps)
        for index, step in enumerate(steps):
            step_place = (*place, index)
            keys = step.model_fields_set - _EVENT_KEYS
            self._check_model(step, step_place)
            if step.model_fields_set and not keys:
                continue  # The step holds only events.
            if self.inline:
                fix = "Remove it, or use native."
                self._allow_only(keys, keys - _CALL_KEYS, step_place, "`tool_style: inline`", fix)
            self._check_uses(step.uses, (*step_place, "uses"))
            self._check_action(step, keys - _CALL_KEYS, step_place, picks)
            self._register_id(step.id, () if self.inline else _REPLY_SUFFIXES, step_place)
            for number, action in enumerate(step.parallel):
                self._check_action(
                    action, action.model_fields_set, (*step_place, "parallel", number), picks
                )
            self._check_size(
                [text for action in step.actions for text in self._texts_of(action)], step_place
            )
            if step.agent:
                self._check_size(step.agent.system or (), (*step_place, "agent", "system"))
                # A sub-agent cannot quote its parent's context, nor the parent the sub-agent's.
                parents_quotable = self.quotable
                self.quotable = {}
                count += 1 + self._check_steps(
                    step.agent.steps, (*step_place, "agent", "steps"), picks
                )
                count += self._check_turns(step.agent.turns, (*step_place, "agent", "turns"), picks)
                self.quotable = parents_quotable
        return count

    def _check_action(self, action: Action, keys: set[str], place: Place, picks: Picks) -> None:
        kind = next((kind for kind in _KEYS_BY_ACTION if getattr(action, kind, None)), None)
        if kind is None:
            raise self.error(
                place, "this step does nothing. Give it `read`, `edit`, `run` or `tool`."
            )
        fix = "Remove it, or make it another step."
        self._allow_only(keys - {"id"}, _KEYS_BY_ACTION[kind], place, f"`{kind}`", fix)
        self._register_id(action.id, () if kind == "parallel" else _CALL_SUFFIXES, place)
        if action.id and len(action.read) > 1:
            raise self.error(place, "one `id` cannot name several reads. Use `parallel`.")
        self._plant_facts(action.plant, (*place, "plant"))
        if action.output and len(action.read) > 1:
            raise self.error(place, "one `output` cannot answer several reads. Use `parallel`.")
        if kind in ("read", "edit") and not (action.tool and action.output):
            self._check_files(getattr(action, kind), (*place, kind), picks)
        if action.lines and not action.output:
            self._check_parses(line_range, action.lines, (*place, "lines"))
        self._check_parses(generated_arguments, action.arguments, (*place, "arguments"))

    def _check_parses(self, parse: Callable[[Any], object], value: object, place: Place) -> None:
        try:
            parse(value)
        except ValueError as error:
            raise self.error(place, f"{error}.") from None

    def _check_model(self, events: Events, place: Place) -> None:
        if events.model is not None and events.model not in self.scenario.models:
            problem = f"the model {events.model!r} is not declared. Add it under `models`."
            raise self.error((*place, "model"), problem)

    def _register_id(self, name: str | None, suffixes: Iterable[str], place: Place) -> None:
        """Check an `id`, and let later steps quote it with each of these suffixes."""
        if name is not None and not re.fullmatch(r"[\w-]+", name):
            raise self.error((*place, "id"), "write an `id` with letters, digits, _ and - alone.")
        self.quotable |= {f"{name}{suffix}": suffix for suffix in suffixes if name}

    def _check_uses(self, uses: Sequence[Sequence[str]], place: Place) -> None:
        for names in uses:
            for name in names:
                if name not in self.quotable:
                    hint = (
                        suggest(name, self.quotable) if self.quotable else "Give a step that `id`."
                    )
                    raise self.error(place, f"nothing earlier in this context is {name!r}. {hint}")
            if self.quotable[names[0]]:
                fix = "Put first the result that would be fetched again."
                raise self.error(place, f"{names[0]!r} is not a result. {fix}")

    def _allow_only(
        self, keys: set[str], allowed: set[str], place: Place, beside: str, fix: str
    ) -> None:
        """Reject any key that is not allowed. `beside` names what it conflicts with."""
        if unexpected := keys - allowed:
            key = min(unexpected)
            raise self.error((*place, key), f"`{key}` does not go with {beside}. {fix}")

    def _check_files(self, names: Sequence[str], place: Place, picks: Picks) -> None:
        """Check that each file is declared, whichever value a `pick` gives its name."""
        declared = self.scenario.files
        for written in names:
            possible_names: Sequence[str] = [written]
            variable = re.fullmatch(r"\{\{(\w+)\}\}", written)
            if variable and written not in declared:
                possible_names = picks.get(variable[1], possible_names)
            for name in possible_names:
                if name not in declared:
                    hint = f" {suggest(name, declared)}" if declared else ""
                    problem = f"the file {name!r} is not declared. Add it under `files`.{hint}"
                    raise self.error(place, problem)

    def _plant_facts(self, names: Sequence[str], place: Place) -> None:
        """Check that the facts are declared, and let later turns ask for them."""
        for name in names:
            if name not in self.scenario.facts:
                raise self.error(place, f"the fact {name!r} is not declared. Add it under `facts`.")
            self.planted.add(name)

    def _check_variables(self, values: Mapping[str, Sequence[str]], place: Place) -> None:
        for name, value in values.items():
            if problem := name_fault(name, "variable"):
                raise self.error((*place, name), problem)
            if name in self.scenario.params:
                raise self.error((*place, name), f"{name!r} is also in `params`. Rename one.")
            if not value:
                raise self.error((*place, name), "this is empty. Give it a value.")

    def _texts_of(self, action: Action) -> list[TextSource | None]:
        """Return the texts that an action adds to the prompt."""
        return [*map(self.scenario.files.get, action.read), action.change, action.output]

    def _check_size(self, texts: Iterable[TextSource | None], place: Place) -> None:
        """Check that texts which arrive together cannot generate too many tokens."""
        tokens = sum(text.tokens[1] for text in texts if text and text.tokens)
        if tokens > limits.STEP_TOKENS:
            over = f"{tokens:,} tokens at once is over the limit of {limits.STEP_TOKENS:,}"
            raise self.error(place, f"{over}. Use less.")
