import re
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlast import bundled
from outlast.bench.ledger.folder import read_calls
from outlast.diagnosis.prompts import fixes
from outlast.diagnosis.prompts.sources import group_names
from outlast.diagnosis.prompts.survey import survey

RULES = "Report what you find.\nChange nothing, Zoë.\n"
ROOT = "/srv/campaigns/2026/billing-service/loop-"


def prompt(lane, copy):
    return f"# {lane}\nRead {ROOT}{copy}/in.txt first.\n{RULES}Write {ROOT}{copy}/out/{lane}.md.\n"


PROMPTS = {
    f"{lane}/p{copy}.md": prompt(lane, copy) for lane in ("tax", "fee") for copy in (1, 2, 3)
}
SIZE = len(prompt("tax", 1).encode())
PREFIX = len(f"# tax\nRead {ROOT}")


def test_the_figures_of_a_folder(cli, write):
    for name, text in {**PROMPTS, ".hidden": "x"}.items():
        write(f"prompts/{name}", text)
    found = cli("prompts", "prompts", "--format", "json").json
    assert (found["bytes"], found["shared_prefix_bytes"]) == (6 * SIZE, 6 * PREFIX)
    assert (found["common_prefix_bytes"], found["common_lines"]) == (2, 2)
    assert found["common_line_bytes"] == len(RULES.encode())
    paths = len(f"{ROOT}1/in.txt{ROOT}1/out/tax.md")
    assert (found["long_paths"], found["long_path_bytes"]) == (12, 6 * paths)
    assert [(g["name"], g["copies"], g["differing_bytes"]) for g in found["groups"]] == [
        ("fee", 3, 2),
        ("tax", 3, 2),
    ]
    assert [(v["kind"], v["places"]) for v in found["varies"]] == [("path", 4)]
    assert "loop-2/in.txt" in cli("prompts", "prompts").out


def test_each_fix_is_applied():
    copies = [prompt("tax", copy) for copy in (1, 2)]
    named = f"# tax\nRead ${{PATH1}}/in.txt first.\n{RULES}Write ${{PATH1}}/out/tax.md.\n"
    assert fixes.name_paths([copies]) == [[f"{named}\nPATH1={ROOT}{copy}" for copy in (1, 2)]]
    a, b, c, d = survey(PROMPTS).fixes
    rules = len(RULES.encode())
    assert a.shared_prefix_bytes == 6 * len(f"{named}\nPATH1={ROOT}".encode())
    assert (b.common_prefix_bytes, b.saved_bytes) == (rules + 2, 5 * rules)
    assert (c.shared_prefix_bytes, c.saved_bytes) == (6 * (PREFIX + rules), 4 * rules)
    # The second group finds "# " in the cache even without warm-up.
    assert d.saved_bytes == 2 * PREFIX + 2 * (PREFIX - 2)


@pytest.mark.parametrize("by", ["heading", "folder"])
def test_a_title_that_was_moved_down_still_groups(by):
    moved = {name: f"## Rules\n```\n# not this\n```\n{text}" for name, text in PROMPTS.items()}
    assert {name: len(files) for name, files in group_names(moved, by).items()} == {
        "tax": 3,
        "fee": 3,
    }


def test_grouping_by_name():
    files = dict.fromkeys(["lane-1-copy-1.md", "lane-1-copy-2.md", "lane-2-copy-1.md"], "x")
    assert list(map(len, group_names(files, "name").values())) == [2, 1]


def test_a_prompt_without_a_copy_shares_nothing():
    assert survey({"a": "# One\nText", "b": "# Two\nText"}).shared_prefix_bytes == 0


@pytest.mark.parametrize("arguments", ["missing", "empty", "empty --arm prefix", "full --out full"])
def test_bad_input(cli, write, arguments):
    Path("empty").mkdir()
    write("full/a.md", "# A")
    assert cli("prompts", *arguments.split()).code == 2


LINES = st.sampled_from(["# a\n", "# b\n", "\n", "é\r\n", "/x/1/y ", "/x/22/y\n", "10:15", "```\n"])


@settings(max_examples=100)
@given(st.lists(st.lists(LINES, min_size=1, max_size=6).map("".join), min_size=2, max_size=4))
def test_the_figures_match_a_plain_count(texts):
    found = survey({str(number): text for number, text in enumerate(texts)})
    data = [text.encode() for text in texts]
    prefixes = Counter(text[:end] for text in data for end in range(1, len(text) + 1))
    assert found.common_prefix_bytes == list(prefixes.values()).count(len(data))
    assert found.fixes[3].uncached_bytes == len(prefixes) <= found.uncached_bytes
    for move in (fixes.invariant_first, fixes.varying_last):
        assert list(map(Counter, move([texts])[0])) == list(map(Counter, texts))


@pytest.mark.slow
def test_the_fan_out_scenario_as_written_and_fixed(cli):
    assert cli("run", "fan-out", "--out", "run").code == 0

    def shared(*arguments):
        found = cli("prompts", *arguments, "--format", "json").json
        assert [group["copies"] for group in found["groups"]] == [3] * 19
        return found["shared_prefix_bytes"] / found["bytes"]

    as_written = shared("run", "--arm", "prefix", "--out", "saved")
    assert as_written == pytest.approx(0.16, abs=0.015)
    assert shared("saved") == as_written
    assert Path("saved/prompt-01.md").read_text().startswith("# Lane 1\n")
    assert shared("run", "--arm", "stable-paths") > 0.95
    assert shared("run", "--arm", "volatile-last") > 0.95


@pytest.mark.parametrize("warm_up", [True, False])
def test_later_copies_hit_only_after_a_warm_up(cli, write, warm_up):
    text = bundled.scenarios()["fan-out"].read_text()
    settings = f"lanes: 4, copies: 3, concurrency: {4 if warm_up else 3}, warm_up: {warm_up}"
    scenario = write("fan.yaml", re.sub(r"(?<=fan_out: \{).*(?=\})", settings, text))
    arms = ("--arm", "stable-paths", "--arm", "volatile-last")
    assert cli("run", scenario, *arms, "--out", "run").code == 0
    later = [call for call in read_calls(Path("run")) if not call.conversation.endswith("1")]
    shares = [call.cached_tokens / call.prompt_tokens for call in later]
    assert len(shares) == 2 * 4 * 2
    # Together, they find at most the 27% or so that earlier lanes have in common with them.
    assert min(shares) > 0.9 if warm_up else max(shares) < 0.35
