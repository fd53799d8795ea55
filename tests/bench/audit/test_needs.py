"""A need is met only if its text arrives, and a tool that can be found is fetched like a file."""

import pytest

import outlast
from outlast import Command, FileRead, Tool

LONG = {"id": "log", "run": "cat log", "output": {"tokens": 3_000}}
QUOTES_IT = {"turns": [{"user": "Look.", "steps": [LONG], "uses": ["log"], "reply": "Seen."}]}
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
TOOLS = {
    "tools": [
        {"name": f"act_{n}", "description": "Does a job. " * 100, "parameters": SCHEMA}
        for n in range(10)
    ],
    "turns": [
        {"repeat": 4, "user": "Go.", "steps": [{"tool": "act_3", "output": "ok"}], "reply": "Done."}
    ],
}


def played(scenario, arm, **flags):
    result = outlast.run(scenario, arm=["prefix", arm], **flags)
    trial = result["trials"][1]
    return trial, result["verdicts"][0]["winner"] == trial["arm"]


def test_a_result_that_is_cut_again_when_it_is_fetched_is_lost():
    def cut(context, env):
        outputs = [output for output in context.of(Command) if output.intact]
        return context.swap({output: output.with_text(output.text[:4_000]) for output in outputs})

    trial, wins = played(QUOTES_IT, cut, min_kept=0)
    assert (trial["rereads"], trial["lost_what"], wins) == (1, {"quoted result": 1}, False)


@pytest.mark.parametrize(
    "arm",
    [
        "truncate-outputs:max_tokens=600",
        "offload-outputs",
        "mask-observations:keep=0",
        "clear-tool-results:trigger=100,keep=0,at_least=0",
    ],
)
def test_built_in_arms_let_a_refetch_through(arm):
    trial, _ = played(QUOTES_IT, arm)
    assert (trial["rereads"], trial["lost"]) == (1, 0)
    assert trial["final_prompt_tokens"] > 3_000


def test_a_result_that_a_refetch_pushes_out_is_fetched_too():
    def keep_one(context, env):
        scripted = [call for call in context.of(Command) if not call.refetched]
        crowded = len(scripted) < len(context.of(Command))
        return context.remove(scripted[: -1 if crowded else -2])

    steps = [{"id": name, "run": name, "output": {"tokens": 30}} for name in "abc"]
    turn = {"user": "Look.", "steps": steps, "uses": ["a", "b"], "reply": "Seen."}
    trial, _ = played({"turns": [turn]}, keep_one)
    assert (trial["calls"], trial["rereads"], trial["lost"]) == (4 + 2, 2, 0)


def test_so_is_a_file():
    def arm(context, env):
        reads = [read for read in context.of(FileRead) if not read.refetched]
        crowded = len(reads) < len(context.of(FileRead))
        return context.remove(reads[: None if crowded else -1]) if env.turn == 2 else context

    turns = [
        {"user": "Read.", "steps": [{"read": "a.py"}, {"read": "b.py"}], "reply": "Read."},
        {"user": "Compare.", "needs": ["a.py", "b.py"], "reply": "Alike."},
    ]
    files = {name: {"tokens": 50} for name in ("a.py", "b.py")}
    trial, _ = played({"files": files, "turns": turns}, arm)
    assert (trial["calls"], trial["rereads"], trial["lost"]) == (4 + 2, 2, 0)


def test_an_offloaded_output_leaves_a_preview_and_a_path():
    trial, _ = played(
        {"turns": [{"user": "Go.", "steps": [LONG], "reply": "."}]}, "offload-outputs"
    )
    assert (trial["lost"], trial["breaks"], trial["dropped"]) == (0, 0, ["command output"])
    assert trial["dropped_tokens"] == pytest.approx(3_000 - 500, abs=30)


def test_deferred_tools_cost_one_fetch_each_and_can_win():
    trial, wins = played(TOOLS, "defer-tools")
    assert (trial["calls"], trial["rereads"], trial["lost"], trial["breaks"]) == (8 + 1, 1, 0, 0)
    assert (trial["dropped"], wins) == ([], True)


@pytest.mark.parametrize(
    ("left", "findable"),
    [
        ([], False),
        ([Tool("get_weather", "Get the weather.")], False),
        ([Tool("search_tools")], True),
        ([Tool("more", "Any of: act_1, act_3.")], True),
    ],
)
def test_hidden_tools_are_lost_unless_there_is_a_way_to_find_them(left, findable):
    trial, wins = played(TOOLS, lambda context, env: context.with_tools(left), min_kept=0)
    assert (trial["lost"], trial["rereads"], wins) == ((0, 1, True) if findable else (4, 0, False))


def test_a_search_whose_result_is_removed_finds_nothing():
    def arm(context, env):
        searches = [call for call in context.of(Command) if call.refetched]
        return context.remove(searches).with_tools([Tool("tool_search")])

    assert played(TOOLS, arm)[0]["lost_what"] == {"tool definition": 4}


@pytest.mark.slow
def test_a_search_does_not_pick_an_arm_that_hides_tools_for_good():
    def hide(context, env):
        return context.with_tools(())

    assert outlast.tune(TOOLS, arm=["defer-tools", hide], min_kept=0)["arm"] == "defer-tools"
