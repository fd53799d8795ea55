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

from benchmarks import results
from outlast import bundled
from outlast.bench.ledger.records import CallRecord
from outlast.bench.plugins.arm_spec import resolve_arm
from outlast.bench.scenario import schema
from outlast.io.read import limits
from outlast.llm.providers.profile import Quirks
from support.json_schema import json_schema

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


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


@pytest.mark.slow
@pytest.mark.parametrize("name", results.QUICK)
def test_the_quick_results_are_current(name):
    shown = {table for each, table in results.marked(PAGES) if each == name}
    assert shown == {results.QUICK[name]()}, f"run `make results TABLES={name}`"


def test_each_marked_table_has_a_maker_and_is_filled():
    tables = results.marked(PAGES)
    assert len(tables) == sum(page(path).count("<!-- results") for path in PAGES)
    assert [name for name, table in tables if name not in results.TABLES or not table] == []


def test_results_are_written_in_place_and_those_without_a_corpus_are_named(
    write, monkeypatch, capsys
):
    monkeypatch.delenv("OUTLAST_CORPUS", raising=False)
    monkeypatch.setitem(results.TABLES, "review", lambda: "| new \\1 |\n")
    text = "Before\n<!-- results: review -->\nold\n<!-- end -->\n"
    text += "Between\n<!-- results: corpus -->\nkept\n<!-- end -->\n"
    pages = [write("one.md", text), write("two.md", text)]
    results.main([], pages)
    assert [*map(page, pages)] == [text.replace("old", "| new \\1 |")] * 2
    assert "Skipped, as OUTLAST_CORPUS is not set: corpus." in capsys.readouterr().err
    with pytest.raises(SystemExit, match="Choose from: review, corpus"):
        results.main(["reveiw"], pages)


def test_the_python_examples_work(cli, write):
    for source in fenced(page("docs/python.md"), "python"):
        exec(source, {})
    for number, source in enumerate(fenced(page("docs/own-arms.md"), "python")):
        assert cli("run", "smoke", "--arm", write(f"example_{number}.py", source)).code == 0


def test_the_scenario_examples_run(cli, write):
    for example in fenced(page("docs/scenarios.md"), "yaml"):
        assert cli("run", write("example.yaml", example), "--turns", 3).code == 0


def test_the_example_program_files_are_valid(write):
    [example] = fenced(page("docs/programs.md"), "yaml")
    for path in [write("squeeze.yaml", example), *ROOT.glob("docs/examples/*.yaml")]:
        assert resolve_arm(str(path)).parts[0].program


def test_the_example_profile_runs(cli, write):
    [profile] = fenced(page("docs/providers.md"), "yaml")
    assert cli("run", "smoke", "--provider", write("example.yaml", profile)).code == 0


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
    keys = [each for model in models for each in model.model_fields.items()]
    not_in_schema = [key for key, field in keys if not field.description]
    sizes = (limits.TURNS, limits.TEXT_TOKENS, limits.STEP_TOKENS)
    expected = {
        "docs/scenarios.md": [*not_in_schema, *(f"{size:,}" for size in sizes)],
        "docs/reports.md": [field.name for field in fields(CallRecord)],
        "docs/providers.md": Quirks.model_fields,
        "docs/arms.md": bundled.arms(),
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
    top, *inner = tomllib.loads(page("pyproject.toml"))["tool"]["importlinter"]["contracts"][:4]
    [tree] = fenced(page("docs/code-map.md"), "text")
    floors = enumerate(reversed(top["layers"][:-1]))
    expected = {(str(floor), name) for floor, layer in floors for name in layer.split(" | ")}
    assert set(re.findall(r"(?m)^(\d) (\w+)", tree)) == expected
    parts = [name for each in inner for layer in each["layers"] for name in layer.split(" | ")]
    assert re.findall(r"(?m)^    (\w+)/", tree) == parts
