"""Applies the NAME=VALUE pairs of --set, or of one point of a sweep, to what a run is given.

A scenario's parameters, the opening's size and single prices are stored in `Settings.set`. Every
other name changes the setting or the arm that it stands for, so the run is the one that its own
flag would give.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from outlast.bench.external.program_file import SUFFIXES
from outlast.bench.plugins.arm_settings import parameter_of, settings_of
from outlast.bench.plugins.arm_spec import ArmSpec, chained, with_settings
from outlast.bench.plugins.arm_text import NEXT_ARM
from outlast.bench.runner.planning.plan import Plan, make_plan
from outlast.bench.runner.planning.set_prices import PRICES
from outlast.bench.runner.settings import Settings
from outlast.bench.scenario.load import Workload
from outlast.bench.scenario.opening import OPENING, with_set_values
from outlast.errors import InputError, suggest
from outlast.io.read.numbers import parse_positive
from outlast.io.read.paths import expand_home
from outlast.io.write.terminal import warn

# These names have no flag of their own, so they stay in `Settings.set`.
_KEPT_IN_SET = (OPENING, *PRICES)
# Each name that stands for a flag of `run`, with the flag's field of `Settings` and its parser.
_FLAGS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "turns": ("turns", parse_positive),
    "context_limit": ("context_limit", parse_positive),
    "provider": ("providers", lambda name: (expand_home(name),)),
    "model": ("model", str),
}


@dataclass(frozen=True)
class RunInputs:
    """What a run is planned from."""

    settings: Settings
    workloads: list[Workload]
    arms: list[ArmSpec]
    """The arms that the settings name, in order. Empty if the scenarios choose their own."""

    def plan(self, created: str | None = None) -> Plan:
        return make_plan(self.settings, self.filled_workloads(), self.arms, created=created)

    def filled_workloads(self) -> list[Workload]:
        """Return the workloads, with the values that the settings give their parameters."""
        return with_set_values(self.workloads, self.settings.params)

    def with_set_applied(self) -> "RunInputs":
        """Return the inputs once all that the user typed after --set is checked and applied."""
        values = self.settings.params
        self.warn_of_unused(values)
        return replace(self, settings=replace(self.settings, set=())).with_values(values, "--set")

    @property
    def params(self) -> dict[str, None]:
        """The names of the scenarios' parameters, as the keys."""
        return {name: None for workload in self.workloads for name in workload.scenario.params}

    def with_values(self, values: Mapping[str, str], flag: str) -> "RunInputs":
        """Return the inputs with the values applied. An error names `flag` as their source."""
        inputs = self
        # An arm's setting comes last, as a scenario's arms are known only once it can be planned.
        for name in sorted(values, key=self._is_arm_setting):
            try:
                inputs = inputs._with_value(name, values[name], flag)
            except ValueError as error:
                raise InputError(f"{flag} {name}: {error}.") from None
        return inputs

    def warn_of_unused(self, names: Collection[str]) -> None:
        """Warn of each of the names that is a parameter which no scenario uses."""
        used = {name for workload in self.workloads for name in workload.used_params}
        for name in names:
            if name in self.params and name not in used:
                warn(f'the parameter {name} changes nothing, as no value holds "{{{{{name}}}}}".')

    def with_arms_named(self) -> "RunInputs":
        """Return the inputs with each arm named once in the settings, whoever chose it."""
        if self.arms:
            return self.with_arms(self.arms)
        by_scenario: dict[str, dict[str, ArmSpec]] = {}
        for trial in self.plan().trials:
            by_scenario.setdefault(trial.start.scenario, {})[trial.arm.name] = trial.arm
        first, *others = by_scenario.values()
        if any(other.keys() != first.keys() for other in others):
            raise InputError("these scenarios list different arms. Choose some with --arm.")
        return self.with_arms([*first.values()])

    def with_arms(self, arms: list[ArmSpec]) -> "RunInputs":
        names = tuple(arm.name for arm in arms)
        return replace(self, settings=replace(self.settings, arms=names), arms=arms)

    def _is_arm_setting(self, name: str) -> bool:
        return not (name in self.params or name in _KEPT_IN_SET or name in _FLAGS)

    def _with_value(self, name: str, value: str, flag: str) -> "RunInputs":
        settings = self.settings
        if self._is_arm_setting(name):
            return self.with_arms_named()._with_arm_setting(name, value, flag)
        if name in self.params or name in _KEPT_IN_SET:
            pairs = tuple(sorted((*settings.set, f"{name}={value}")))
            return replace(self, settings=replace(settings, set=pairs))
        field, parse = _FLAGS[name]
        if getattr(settings, field):
            raise ValueError(f"--{name.replace('_', '-')} sets it too. Leave that out")
        if not value:
            raise ValueError("this is empty. Give it a value")
        return replace(self, settings=replace(settings, **{field: parse(value)}))

    def _with_arm_setting(self, name: str, value: str, flag: str) -> "RunInputs":
        """Give the setting to each arm of that name, in a chain too, that has not fixed it."""
        links = [link for arm in self.arms for link in _links(arm)]
        if not any(_setting_of(link, name) for link in links):
            raise self._unknown_name_error(name, flag)

        def with_setting(link: ArmSpec) -> ArmSpec:
            setting = _setting_of(link, name)
            is_fixed = parameter_of(setting) in dict(link.parts[0].settings)
            return with_settings(link, {setting: value}, flag) if setting and not is_fixed else link

        arms = []
        for arm in self.arms:
            changed = [*map(with_setting, _links(arm))]
            arms.append(arm if changed == _links(arm) else chained(changed))
        if arms == self.arms:
            raise ValueError("--arm sets it too. Leave it out there")
        renamed = {old.name: new.name for old, new in zip(self.arms, arms, strict=True)}
        baseline = renamed.get(self.settings.baseline or "", self.settings.baseline)
        return replace(self, settings=replace(self.settings, baseline=baseline)).with_arms(arms)

    def _unknown_name_error(self, name: str, flag: str) -> InputError:
        known = [*self.params, *_FLAGS, *_KEPT_IN_SET, *self._arm_settings()]
        close = suggest(name, known)
        hint = f"{close} " if close.endswith("?") else ""
        if "." in name:
            fix = "An arm's setting needs that arm in the run: add it with --arm."
        else:
            fix = "A scenario declares its own under `params`."
        names = ", ".join(dict.fromkeys(known))
        return InputError(f"{flag}: unknown name {name!r}. {hint}Choose from: {names}. {fix}")

    def _arm_settings(self) -> Iterator[str]:
        for link in (link for arm in self.arms for link in _links(arm)):
            for setting in settings_of(link.parts[0].definition()):
                yield f"{_spellings(link)[0]}.{setting}"


def _links(arm: ArmSpec) -> list[ArmSpec]:
    """Return each arm of a chain as an arm of its own."""
    names = NEXT_ARM.split(arm.name)
    if len(names) != len(arm.parts):
        return [arm]  # A file's name holds a `+`.
    return [
        replace(arm, name=name, parts=(part,)) for name, part in zip(names, arm.parts, strict=True)
    ]


def _spellings(link: ArmSpec) -> list[str]:
    """Return what may stand for the arm in ARM.SETTING: its name, or its file's or class's."""
    name = re.sub(r"[:,][^:,=]*=.*", "", link.name)
    member = link.parts[0].member
    file = PurePath(name.removesuffix(f":{member}"))
    short_names = [file.name, file.stem] if file.suffix in (".py", *SUFFIXES) else []
    return [name, link.name, *short_names, *([member] if member else [])]


def _setting_of(link: ArmSpec, name: str) -> str:
    """Return the SETTING of an ARM.SETTING that names this arm, or "" if it names another."""
    arms = [spelling for spelling in _spellings(link) if name.startswith(f"{spelling}.")]
    return name[max(map(len, arms)) + 1 :] if arms else ""
