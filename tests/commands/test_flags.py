import inspect
import re
from dataclasses import asdict

import pytest

import outlast
from outlast.bench.analysis.eligibility import LossLimits
from outlast.bench.runner.settings import Settings
from outlast.commands.common.flags import flag_for
from outlast.commands.nightly import nightly
from outlast.commands.show import show
from outlast.gate.figures import Tolerances
from support import logs

PUBLIC = """run tune report check spend advise import_log explain compare prompts calibrate serve
    record"""
FUNCTIONS = {name: getattr(outlast, name) for name in PUBLIC.split()}
FUNCTIONS |= {"nightly": nightly, "show": show}
# From Python these take any free port. The default of `by` is checked through the report, below.
CHECKED_APART = {("serve", "port"), ("record", "port"), ("spend", "by")}


def defaults_behind_none():
    """What a keyword that is left as None turns into."""
    tolerances = asdict(Tolerances())
    return {
        **asdict(Settings()),
        **{f"{name}_tolerance": value for name, value in tolerances.items()},
        "break_tolerance": tolerances["breaks"],
        "loss_tolerance": tolerances["losses"],
        "max_drift": tolerances["drift"],
        "max_missing": LossLimits().most_missing,
        "jobs": None,  # It depends on the cores, and on the work.
    }


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_default_that_help_states_is_the_one_that_holds(function):
    stated, actual = {}, {}
    for name, parameter in inspect.signature(FUNCTIONS[function]).parameters.items():
        is_flag = parameter.kind == parameter.KEYWORD_ONLY and name != "say"
        if not is_flag or (function, name) in CHECKED_APART:
            continue
        value = parameter.default
        if value is None:
            value = defaults_behind_none().get(name)
        if value is not False and value not in (None, (), parameter.empty):
            actual[name] = value
        if (flag := flag_for(function, name)).default is not None:
            stated[name] = flag.parse(flag.default) if flag.metavar else flag.default == f"--{name}"
    assert stated == actual


def test_spend_has_the_rows_that_help_states(cli):
    path = logs.save("log", logs.claude_code())
    stated = cli("spend", path, "--format", "csv", "--by", flag_for("spend", "by").default)
    assert (stated.code, stated.out) == (0, cli("spend", path, "--format", "csv").out)


def test_help_puts_every_tolerance_under_one_heading_with_its_default(cli):
    shown = cli("nightly", "--help").out
    section = shown.partition("What may get worse:")[2].partition("\n\n")[0]
    assert re.findall(r"--\w+-tolerance", section) == re.findall(r"--\w+-tolerance", shown)
    words = " ".join(section.split())
    assert re.search(r"--missing-tolerance SHARE How far `missing` [^-]* Default: 2%\.", words)


def test_help_keeps_each_example_on_its_own_line(cli):
    assert "\n      outlast spend\n      outlast spend ~/logs" in cli("spend", "--help").out
