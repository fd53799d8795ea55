"""What a scenario must satisfy beyond the shape of each key."""

import re
from collections.abc import Iterable, Mapping, Sequence

from outlast import bundled
from outlast.bench.scenario.schema import Action, Events, Scenario, Step, TextSource, Turn
from outlast.bench.scenario.texts import BUILT_IN_VARIABLES, generated_arguments, line_range
from outlast.errors import suggest
from outlast.io.read import limits
from outlast.io.read.yaml_files import Place, YamlDocument

Picks = Mapping[str, Sequence[str]]

_EVENT_KEYS = set(Events.model_fields)
_GROUP_KEYS = {"repeat", "turns", "pick", *_EVENT_KEYS}
_KEYS_OF = {
    "read": {"read", "lines", "tool", "arguments", "output"},
    "edit": {"edit", "change", "tool", "arguments", "output"},
    "run": {"run", "tool", "arguments", "output", "plant", "depth"},
    "tool": {"tool", "arguments", "output", "plant", "depth"},
    "parallel": {"parallel"},
    "agent": {"agent"},
}
_CALL_KEYS = {"say", "reasoning", "recorded", "uses"}
_OF_A_CALL, _OF_A_REPLY = ("", ".arguments"), (".reply", ".reasoning")


def count_turns(turns: Iterable[Turn]) -> int:
    return sum(turn.repeat * (count_turns(turn.turns) or 1) for turn in turns)


class ScenarioChecker:
    def __init__(self, scenario: Scenario, document: YamlDocument) -> None:
        self.scenario = scenario
        self.error = document.error
        self.planted: set[str] = set()
        self.named: dict[str, str] = {}
        """What `uses` may refer to so far in this conversation, and the part that each is."""
        self.inline = scenario.tool_style == "inline"

    def check(self) -> None:
        scenario, fan = self.scenario, self.scenario.fan_out
        for index, arm in enumerate(scenario.arms):
            if re.search(r"[/\\]|\.py\b", arm):
                fix = f"Pass it yourself: --arm {arm}"
                raise self.error(("arms", index), f"a scenario cannot run code from a file. {fix}")
        for key, model in scenario.models.items():
            if model.provider not in bundled.providers():
                fix = suggest(model.provider, bundled.providers())
                raise self.error(("models", key, "provider"), f"no such bundled profile. {fix}")
        self.variables(scenario.paths, ("paths",))
        self.size(scenario.system, ("system",))
        conversations = fan.lanes * fan.copies if fan else 1
        steps = self.turns(scenario.turns, ("turns",), {})
        for what, count, limit in (
            ("turns", conversations * count_turns(scenario.turns), limits.TURNS),
            ("steps", conversations * steps, limits.STEPS),
        ):
            if count > limit:
                problem = f"{count:,} {what} in all is over the limit of {limit:,}. Lower `repeat`."
                raise self.error(("turns",), problem)

    def turns(self, turns: Sequence[Turn], place: Place, picks: Picks) -> int:
        """Check the turns, and count their steps."""
        return sum(
            turn.repeat * self.turn(turn, (*place, index), {**picks, **turn.pick})
            for index, turn in enumerate(turns)
        )

    def turn(self, turn: Turn, place: Place, picks: Picks) -> int:
        self.variables(turn.pick, (*place, "pick"))
        self.model(turn, place)
        self.model(turn.before_reply or turn, (*place, "before_reply"))
        if turn.turns:
            self.only(turn.model_fields_set, _GROUP_KEYS, place, "`turns`", "Move it into a turn.")
            return self.turns(turn.turns, (*place, "turns"), picks)
        if not turn.user and (not self.scenario.imported_from or turn.plant or turn.ask):
            raise self.error(place, "`user` is missing. Add the user's message, or a `turns` list.")
        if turn.interrupted:
            if self.inline or not any(step.makes_call for step in turn.steps):
                raise self.error(
                    place, "only a native turn with steps can be `interrupted`. Reply."
                )
            unused = {"reply", "reasoning", "needs", "ask", "uses", "id", "recorded"}
            unused |= {"reply_idle", "before_reply"}
            allowed = turn.model_fields_set - unused
            self.only(turn.model_fields_set, allowed, place, "`interrupted`", "Remove one.")
        elif turn.reply is None:
            raise self.error(place, "`reply` is missing or empty. Add one, such as {tokens: 200}.")
        self.plant(turn.plant, (*place, "plant"))
        self.files(turn.needs, (*place, "needs"), picks)
        steps = self.steps(turn.steps, (*place, "steps"), picks)
        pasted = [t for s in turn.steps for a in s.actions for t in self.texts(a)] * self.inline
        self.size([*turn.user, *pasted], place)
        self.uses(turn.uses, (*place, "uses"))
        self.name(turn.id, _OF_A_REPLY, place)
        for name in turn.ask:
            if name not in self.planted:
                fix = f"Add `plant: {name}` to an earlier turn or command."
                raise self.error((*place, "ask"), f"the fact {name!r} is not planted yet. {fix}")
        return steps + 1

    def steps(self, steps: Sequence[Step], place: Place, picks: Picks) -> int:
        count = len(steps)
        for index, step in enumerate(steps):
            here, keys = (*place, index), step.model_fields_set - _EVENT_KEYS
            self.model(step, here)
            if step.model_fields_set and not keys:
                continue
            if self.inline:
                fix = "Remove it, or use native."
                self.only(keys, keys - _CALL_KEYS, here, "`tool_style: inline`", fix)
            self.uses(step.uses, (*here, "uses"))
            self.action(step, keys - _CALL_KEYS, here, picks)
            self.name(step.id, () if self.inline else _OF_A_REPLY, here)
            for number, action in enumerate(step.parallel):
                self.action(action, action.model_fields_set, (*here, "parallel", number), picks)
            self.size([text for action in step.actions for text in self.texts(action)], here)
            if step.agent:
                self.size(step.agent.system or (), (*here, "agent", "system"))
                own, self.named = self.named, {}
                count += 1 + self.steps(step.agent.steps, (*here, "agent", "steps"), picks)
                count += self.turns(step.agent.turns, (*here, "agent", "turns"), picks)
                self.named = own
        return count

    def action(self, action: Action, keys: set[str], place: Place, picks: Picks) -> None:
        kind = next((kind for kind in _KEYS_OF if getattr(action, kind, None)), None)
        if kind is None:
            raise self.error(
                place, "this step does nothing. Give it `read`, `edit`, `run` or `tool`."
            )
        fix = "Remove it, or make it another step."
        self.only(keys - {"id"}, _KEYS_OF[kind], place, f"`{kind}`", fix)
        self.name(action.id, () if kind == "parallel" else _OF_A_CALL, place)
        if action.id and len(action.read) > 1:
            raise self.error(place, "one `id` cannot name several reads. Use `parallel`.")
        self.plant(action.plant, (*place, "plant"))
        if action.output and len(action.read) > 1:
            raise self.error(place, "one `output` cannot answer several reads. Use `parallel`.")
        if kind in ("read", "edit") and not (action.tool and action.output):
            self.files(getattr(action, kind), (*place, kind), picks)
        try:
            key = "lines"
            if action.lines and not action.output:
                line_range(action.lines)
            key = "arguments"
            generated_arguments(action.arguments)
        except ValueError as error:
            raise self.error((*place, key), f"{error}.") from None

    def model(self, events: Events, place: Place) -> None:
        if events.model is not None and events.model not in self.scenario.models:
            problem = f"the model {events.model!r} is not declared. Add it under `models`."
            raise self.error((*place, "model"), problem)

    def name(self, name: str | None, parts: Iterable[str], place: Place) -> None:
        if name is not None and not re.fullmatch(r"[\w-]+", name):
            raise self.error((*place, "id"), "write an `id` with letters, digits, _ and - alone.")
        self.named |= {f"{name}{part}": part for part in parts if name}

    def uses(self, uses: Sequence[Sequence[str]], place: Place) -> None:
        for places in uses:
            for name in places:
                if name not in self.named:
                    hint = suggest(name, self.named) if self.named else "Give a step that `id`."
                    raise self.error(place, f"nothing earlier in this context is {name!r}. {hint}")
            if self.named[places[0]]:
                fix = "Put first the result that would be fetched again."
                raise self.error(place, f"{places[0]!r} is not a result. {fix}")

    def only(self, keys: set[str], allowed: set[str], place: Place, beside: str, fix: str) -> None:
        for key in sorted(keys - allowed):
            raise self.error((*place, key), f"`{key}` does not go with {beside}. {fix}")

    def files(self, names: Sequence[str], place: Place, picks: Picks) -> None:
        declared = self.scenario.files
        for written in names:
            picked = written not in declared and re.fullmatch(r"\{\{(\w+)\}\}", written)
            for name in picks.get(picked[1], [written]) if picked else [written]:
                if name not in declared:
                    hint = f" {suggest(name, declared)}" if declared else ""
                    problem = f"the file {name!r} is not declared. Add it under `files`.{hint}"
                    raise self.error(place, problem)

    def plant(self, names: Sequence[str], place: Place) -> None:
        for name in names:
            if name not in self.scenario.facts:
                raise self.error(place, f"the fact {name!r} is not declared. Add it under `facts`.")
            self.planted.add(name)

    def variables(self, values: Mapping[str, Sequence[str]], place: Place) -> None:
        for name, value in values.items():
            if name in BUILT_IN_VARIABLES or not re.fullmatch(r"\w+", name):
                fix = f"Use one word other than {', '.join(BUILT_IN_VARIABLES)}."
                raise self.error((*place, name), f"{name!r} cannot name a variable. {fix}")
            if not value:
                raise self.error((*place, name), "this is empty. Give it a value.")

    def texts(self, action: Action) -> list[TextSource | None]:
        return [*map(self.scenario.files.get, action.read), action.change, action.output]

    def size(self, texts: Iterable[TextSource | None], place: Place) -> None:
        tokens = sum(text.tokens[1] for text in texts if text and text.tokens)
        if tokens > limits.STEP_TOKENS:
            over = f"{tokens:,} tokens at once is over the limit of {limits.STEP_TOKENS:,}"
            raise self.error(place, f"{over}. Use less.")
