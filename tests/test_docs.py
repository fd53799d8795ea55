"""The manual's commands and examples are run, so that they cannot go stale."""

import json
import re
import shlex
import tomllib
from dataclasses import fields
from pathlib import Path

import jsonschema
import pytest
import yaml

from outlast import bundled
from outlast.inputs import limits
from outlast.ledger.records import CallRecord
from outlast.scenario import schema
from support.json_schema import json_schema

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def fenced(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def commands(path):
    blocks = "".join(fenced(page(path), "sh")).replace("\\\n", " ")
    lines = [line for line in blocks.splitlines() if line.startswith("outlast ")]
    return [shlex.split(line, comments=True)[1:] for line in lines]


@pytest.mark.slow
@pytest.mark.parametrize("path", [*filter(commands, PAGES)], ids=lambda path: path.name)
def test_the_commands_work(cli, path):
    Path("docs").symlink_to(ROOT / "docs")
    for words in commands(path):
        printed = cli(*words)
        assert printed.code == 0, f"{words}: {printed.err}"
        assert printed.out or "--output" in words


def test_the_readme_shows_what_the_first_run_prints(cli):
    assert cli("run", "review").out == fenced(page("README.md"), "text")[0]


def test_the_python_examples_work(cli, write):
    for source in fenced(page("docs/python.md"), "python"):
        exec(source, {})
    for number, source in enumerate(fenced(page("docs/own-arms.md"), "python")):
        assert cli("run", "smoke", "--arm", write(f"example_{number}.py", source)).code == 0


def test_the_scenario_examples_run(cli, write):
    for example in fenced(page("docs/scenarios.md"), "yaml"):
        assert cli("run", write("example.yaml", example), "--turns", 3).code == 0


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page(path)):
        linked = path.parent / target if target else path
        assert linked.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", page(linked), re.M)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_references_are_complete():
    models = (schema.Scenario, schema.Turn, schema.Step, schema.Agent, schema.FanOut, schema.Fact)
    expected = {
        "docs/scenarios.md": [key for model in models for key in model.model_fields],
        "docs/run-folder.md": [field.name for field in fields(CallRecord)],
        "docs/arms.md": bundled.arms(),
        "docs/limits.md": [
            f"{limits.TURNS:,}",
            f"{limits.TEXT_TOKENS:,}",
            f"{limits.STEP_TOKENS:,}",
        ],
        "README.md": [path.name for path in PAGES[1:]],
    }
    for name, words in expected.items():
        assert [word for word in words if not re.search(rf"\b{word}\b", page(name))] == []


def test_the_json_schema_is_current_and_fits_the_scenarios():
    stored = json.loads(page("docs/scenario.schema.json"))
    assert stored == json_schema(), "run `make schema`"
    validator = jsonschema.Draft202012Validator(stored)
    others = [bundled.templates()[0], ROOT / "tests/fixtures/format-1/scenario.yaml"]
    for path in [*bundled.scenarios().values(), *others]:
        validator.validate(yaml.safe_load(page(path)))
    assert not validator.is_valid({"turns": [{"usr": "hi"}]})


def test_the_code_map_has_each_package_on_its_floor():
    contract = tomllib.loads(page("pyproject.toml"))["tool"]["importlinter"]["contracts"][0]
    floors = {
        name: floor
        for floor, layer in enumerate(reversed(contract["layers"]))
        for name in layer.split(" | ")
        if floor
    }
    rows = re.findall(r"(?m)^\| (\d+) \| `(\w+)` \|.*\|(.*)\|$", page("docs/code-map.md"))
    assert {name: int(floor) for floor, name, _ in rows} == floors
    for _, name, starts in rows:
        for start in re.findall("`(.+?)`", starts):
            assert (ROOT / "harness/outlast" / name / start).is_file()
