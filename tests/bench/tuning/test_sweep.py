import csv
import json
import re
import shlex
import string
from pathlib import Path

import pytest
import vl_convert

import outlast

CHAT = """
    params: {pause: 2m, label: Hello.}
    system: {tokens: 2000}
    arms: [prefix, keep-warm]
    turns: [{repeat: 2, idle: "{{pause}}", user: "{{label}}", reply: Hello.}]
"""
LETTERS = ",".join(string.ascii_lowercase)
PRICE = "input=2,cached=0.2,cache_write=2.5,output=10"


@pytest.fixture
def sweep(cli, write):
    write("chat.yaml", CHAT)
    return lambda flags: cli("sweep", "chat.yaml", "--jobs", 1, *shlex.split(flags))


def test_it_finds_the_crossovers_that_arithmetic_gives(sweep):
    # Per token of the prompt, prefix pays 2.5 + 0.2, or 2.5 + 2.5 once 5 minutes have passed.
    # keep-warm pays 2.5 + 0.2, and 0.2 for each ping: one every 4.5 minutes of the pause, and six
    # after the last turn. That is 4.1 at 6m, 4.7 at 20m and 5.1 at 28m.
    flags = f"--provider anthropic --price {PRICE} --arm prefix --arm keep-warm"
    printed = sweep(f"{flags} --vary pause=6m,4m,20m,28m")
    assert "prefix wins at 4m.\nkeep-warm wins from 6m to 20m.\nprefix wins at 28m." in (
        printed.out
    )
    assert printed.out.rstrip().endswith("--set pause=6m")
    found = sweep(f"{flags} --vary pause=6m,4m,20m,28m --format json").json["crossovers"]
    assert [each["between"] for each in found] == [["4m", "6m"], ["20m", "28m"]]
    assert found[0]["winners"] == ["prefix", "keep-warm"]


def test_a_saving_too_small_to_give_up_text_for_is_shown_as_a_tie(cli, write):
    steps = [{"run": "ls", "id": "names", "output": {"tokens": 700}}]
    steps.append({"run": "ls", "uses": ["names"], "output": {"tokens": 700}})
    turns = [{"user": "Go.", "steps": steps, "reply": "Done."}, {"user": "Bye.", "reply": "Bye."}]
    write("small.yaml", json.dumps({"system": {"tokens": 20_000}, "turns": turns}))
    # Without a cache, masking saves 700 of about 84,000 tokens, which is under 2%.
    flags = "--arm prefix --arm mask-observations:keep=1 --price 1,1,1 --jobs 1 --vary turns=2"
    row = re.search(
        r"prefix \(tie\) +\$(\S+) +\$(\S+)", cli("sweep", "small.yaml", *flags.split()).out
    )
    assert float(row[2]) < float(row[1])


@pytest.mark.parametrize(
    ("name", "value", "same_run"),
    [
        ("turns", "1", {"turns": 1}),
        ("context_limit", "1k", {"context_limit": 1000}),
        ("model", "claude-haiku-4-5", {"model": "claude-haiku-4-5"}),
        ("price.cached", "$2.4", {"price": PRICE.replace("0.2", "2.4")}),
        ("price.cache_write", "0.3", {"price": PRICE.replace("2.5", "0.3")}),
        ("keep-warm.minutes", "10", {"arm": ["prefix", "keep-warm:minutes=10"]}),
    ],
)
def test_a_point_equals_the_run_with_its_settings(write, name, value, same_run):
    shared = {"provider": "anthropic", "price": PRICE, "repeats": 2, "seed": 3}
    vary = {"pause": ["7m"], name: [value]}
    [point] = outlast.sweep(write("a/chat.yaml", CHAT), vary=vary, jobs=1, **shared)["points"]
    typed_out = write("b/chat.yaml", CHAT.replace('"{{pause}}"', "7m"))
    run = outlast.run(typed_out, **shared | same_run)
    assert point["values"] == {"pause": "7m", name: value}
    assert point["trials"] == run["trials"]
    assert point["winner"] == run["verdicts"][0]["winner"]


def test_a_change_of_setting_alone_is_no_crossover(sweep):
    flags = "--provider anthropic --set pause=9m --vary keep-warm.minutes=10,20 --format json"
    report = sweep(flags).json
    winners = [point["winner"] for point in report["points"]]
    assert winners == ["keep-warm:minutes=10", "keep-warm:minutes=20"]
    assert report["crossovers"] == []


def test_running_out_of_context_is_not_shown_as_a_saving(sweep):
    out = sweep("--vary context_limit=1,000,2,030,8,000").out
    assert re.search(r"^1,000 +none +† \$0 +† \$0$", out, re.M)
    assert "prefix wins at 2,030, though it too runs out of context." in out
    assert "no arm wins at 1,000." in out and "\nprefix wins at 8,000.\n" in out


def test_over_providers_it_names_the_models_and_the_cheapest_pair(sweep, write):
    for name, rate in (("dear", 5), ("cheap", 1)):
        write(f"{name}.yaml", f"model: {name}-1\nprices: {{input: {rate}, output: {rate}}}")
    write("small.yaml", "model: small-1\ncontext_limit: 2030\nprices: {input: 0.1, output: 0.1}")
    write("unpriced.yaml", "model: unpriced-1")
    out = sweep("--vary provider=dear.yaml,cheap.yaml,small.yaml,unpriced.yaml").out
    assert re.search(r"dear.yaml +dear-1 ", out)
    assert "The cheapest pair is cheap-1 on cheap with prefix" in out
    assert "for lack of prices: unpriced-1" in out and "tokenizers and quality differ" in out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give --vary once or twice"),
        ("--vary a=1 --vary b=1 --vary c=1", "give --vary once or twice"),
        ("--vary paws=1m", "Choose from: pause, label, turns"),
        ("--vary pause=1m,soon", "with pause=soon: chat.yaml:4"),
        ("--vary pause=1m --set pause=2m", "--set sets it too"),
        ("--vary pause=1m --provider openai --provider gemini", "--vary provider=A,B"),
        (
            f"--vary a={LETTERS} --vary b={LETTERS}",
            "676 points are over the limit",
        ),
    ],
)
def test_a_mistake_is_refused_before_anything_is_played(sweep, flags, message):
    printed = sweep(flags)
    assert printed.code == 2 and message in printed.err and "Playing" not in printed.err


def test_an_arm_that_raises_is_shown_and_changes_the_exit_code(sweep, write):
    write("bad.py", "def transform(messages):\n    raise ValueError('broken')\n")
    printed = sweep("--arm prefix --arm bad.py:transform --vary pause=1m")
    assert printed.code == 3 and "(error)" in printed.out and "broken" in printed.out


def test_csv_has_a_row_for_each_arm_at_each_point(sweep):
    out = sweep("--provider anthropic --vary pause=1m,6m --format csv").out
    rows = csv.DictReader(out.splitlines())
    winners = [(row["vary.pause"], row["arm"]) for row in rows if row["winner"].lower() == "true"]
    assert winners == [("1m", "prefix"), ("6m", "keep-warm")]


@pytest.mark.slow
def test_workers_give_the_same_points_for_several_scenarios(write):
    scenarios = [write("chat.yaml", CHAT), "smoke"]
    shared = {"arm": ["prefix", "keep-warm"], "provider": "anthropic"}
    alone, parallel = (
        outlast.sweep(*scenarios, vary="pause=1m,6m", jobs=jobs, **shared) for jobs in (1, 2)
    )
    assert alone == parallel
    run = outlast.run(*scenarios, set="pause=6m", **shared)
    assert alone["points"][1]["verdicts"] == run["verdicts"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "marks"),
    [
        ("--vary pause=1m,6m,45m", "mark-line"),
        ("--vary pause=1m,6m --vary 'label=</script>,b'", "mark-rect"),
        ("--vary 'label=</script>,it\\s'", "mark-symbol"),
    ],
)
def test_the_page_draws_its_chart_and_keeps_values_as_text(sweep, flags, marks):
    assert sweep(f"--provider anthropic {flags} --output sweep.html").code == 0
    page = Path("sweep.html").read_text("utf-8")
    [spec] = json.loads(re.search(r'id="specs">(.*?)</script>', page)[1])
    assert marks in vl_convert.vegalite_to_svg(spec)
    assert page.count("</script>") == page.count("\n<script")


def test_it_says_so_when_no_point_has_a_winner(sweep):
    assert "No point has a winner" in sweep("--arm prefix --vary context_limit=500,1k").out
