"""Plays a scenario given as text, and gives back what each call recorded and sent."""

import itertools
import textwrap
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from outlast.bench.ledger.folder import read_trace
from outlast.bench.plugins.arm_spec import resolve_arm
from outlast.bench.runner.execution.run import execute
from outlast.bench.runner.planning.plan import make_plan
from outlast.bench.runner.settings import Settings
from outlast.llm.prompt.vocabularies import load_encoding
from outlast.logs.importer.workloads import load_workloads

SALT_TOKENS = 5  # twelve digits, three to a token, and a newline
_numbers = itertools.count()


@cache
def reference_encoding():
    """tiktoken itself, with none of our remembering or splitting."""
    return load_encoding("cl100k_base")


def tokens(text):
    return len(reference_encoding().encode_ordinary(text))


@dataclass
class Played:
    calls: list
    end: object
    folder: Path

    @property
    def steps(self):
        return [call for call in self.calls if call.purpose == "step" and call.sent]

    @property
    def requests(self):
        return [traced.request.body() for traced in read_trace(self.folder)]

    @property
    def prompts(self):
        """Each request's messages after the system prompt."""
        return [request["messages"][1:] for request in self.requests]

    @property
    def breaks(self):
        return [call.step for call in self.calls if call.break_section and call.sent]

    @property
    def lost(self):
        return {call.step: [*call.lost] for call in self.steps if call.lost}

    def total(self, field):
        return sum(getattr(call, field) or 0 for call in self.calls if call.sent)


def saved(text, suffix):
    """A file for YAML or Python given as text; anything of one line is a name already."""
    if "\n" not in text:
        return text
    path = Path(f"given_{next(_numbers)}{suffix}")
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return str(path)


def plan_for(settings):
    arms = [resolve_arm(text) for text in settings.arms]
    return make_plan(settings, load_workloads(settings.scenarios), arms)


def play(scenario, arm="prefix", provider=None, **settings):
    providers = (saved(provider, ".yaml"),) if provider else ()
    plan = plan_for(
        Settings(
            scenarios=(saved(scenario, ".yaml"),),
            arms=(saved(arm, ".py"),),
            providers=providers,
            **settings,
        )
    )
    run = execute(plan, Path(f"run_{next(_numbers)}"))
    return Played(run.trials[0].calls, run.trials[0].end, run.path)
