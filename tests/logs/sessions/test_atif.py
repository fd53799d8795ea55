"""The traps in the logs of ATIF."""

from outlast.logs.importer.importing import read_log
from support import logs
from support.logs import save
from support.stories import read, story


def step(source, message, *results, **more):
    return {"source": source, "message": message, "observation": {"results": results}, **more}


def test_atif_restated_prompts_unpaired_results_and_boundaries():
    calls = [{"tool_call_id": name, "function_name": "f"} for name in "ab"]
    opening = [step("system", "rules"), step("user", "task")]
    steps = [
        *opening,
        step("agent", "", {"content": "A"}, {"content": "B"}, tool_calls=calls),
        *opening,
        step("agent", "no model", llm_call_count=0),
        step(
            "system",
            "",
            {"content": "so far"},
            extra={"context_management": {"boundary": "replace"}},
        ),
        step("agent", "done"),
    ]
    log = read(logs.atif_document(steps))
    assert log.main.system == ["rules"]
    assert story(log.main) == [">task", "<[A][B\n\nno model]", "~so far+0", "<done"]


def test_atif_follows_references_but_only_within_its_folder():
    def agent(text):
        return logs.atif_document([step("user", "sub"), step("agent", text)])

    copied = step("user", "hand-over", is_copied_context=True)
    sequel = logs.atif_document([copied, step("agent", "2")], continued_trajectory_ref="main.json")
    (
        save("logs/next.json", sequel),
        save("logs/sub.json", agent("filed")),
        save("secret.json", agent("secret")),
    )
    references = [{"trajectory_path": name} for name in ("sub.json", "../secret.json")]
    steps = [step("user", "go"), step("agent", "1", {"subagent_trajectory_ref": references})]
    links = {"continued_trajectory_ref": "next.json", "subagent_trajectories": [agent("embedded")]}
    log = read_log(save("logs/main.json", logs.atif_document(steps, **links)))
    assert story(log.main) == [">go", "<1", "~hand-over+0", "<2"]
    assert [agent.replies[0].text for agent in log.agents] == ["embedded", "filed"]
    assert "../secret.json" in log.faults[0]


def test_atif_keeps_every_new_step_when_copied_context_holds_a_sub_agents_step():
    sidechain = {"extra": {"is_sidechain": True}}
    steps = [
        step("user", "old search", is_copied_context=True, **sidechain),
        step("user", "hand-over", is_copied_context=True),
        step("agent", "first"),
        step("user", "search", **sidechain),
        step("agent", "found", **sidechain),
        step("agent", "second"),
    ]
    log = read(logs.atif_document(steps))
    assert [reply.text for reply in log.main.billed] == ["first", "second"]
    assert [story(agent) for agent in log.agents] == [[">search", "<found"]]
