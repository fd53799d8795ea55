"""Compactions in the shapes that real agents give them."""

import pytest

from outlast.diagnosis.explain.explain import explain
from support.traces import call, chat, result, said, system, user

NOTES = f"<system-reminder>{'Keep to the house style. ' * 30}</system-reminder>\n"
ASK = user("Respond with text only. Create a detailed summary of the conversation.")
TASK = "Find why March is short."


def step(number):
    return [call(f"c{number}", f'{{"path": "{number}.py"}}'), result(f"c{number}", f"Row {number}")]


def exchange(history, *reply):
    response = {"choices": [{"message": reply[0]}]} if reply else None
    return {"request": chat(system(), *history), "response": response}


def claude_code(history, summary, newest):
    return [user(f"{NOTES}This session is being continued. Summary:\n{summary}"), *newest]


def claude_code_with_notes_apart(history, summary, newest):
    return [history[0], user(f"This session is being continued. Summary:\n{summary}"), *newest]


def nothing_kept(history, summary, newest):
    return claude_code(history, summary, [])


def codex(history, summary, newest):
    typed = [m for m in history if m["role"] == "user" and "summary" not in m["content"]]
    return [*typed, user(f"Another model produced a summary of its thinking.\n{summary}")]


@pytest.mark.parametrize("replies", [True, False])
@pytest.mark.parametrize("summary", ["Rows {} were read.", "The same words each time."])
@pytest.mark.parametrize("shape", [claude_code, claude_code_with_notes_apart, nothing_kept, codex])
def test_each_compaction_is_found_and_named(shape, summary, replies):
    history, trace, compactions = [user(NOTES), user(TASK)], [], []
    for number in range(1, 10):
        newest = step(number)
        trace.append(exchange(history, *newest[:replies]))
        if number % 4:
            history = [*history, *newest]
            continue
        text = summary.format(number)
        trace.append(exchange([*history, ASK], *[said(f"<summary>{text}</summary>")][:replies]))
        history = shape(history, text, newest)
        compactions.append((len(trace), "compaction"))
    explanation = explain(trace)
    found = [(finding.request, finding.cause) for finding in explanation.findings]
    # A request that was sent before, word for word, is a repeat and breaks nothing.
    is_repeat = trace[compactions[0][0]]["request"] == trace[compactions[1][0]]["request"]
    assert found == compactions[: 1 if is_repeat else 2]


def test_a_new_session_that_quotes_no_summary_is_no_compaction():
    history = [user(TASK), *step(1)]
    trace = [
        exchange(history[:1], history[1]),
        exchange(history, said("Done.")),
        exchange([*history, said("Done."), user("Summarize that.")], said("One row was short.")),
        exchange([user("Summary of yesterday: April was fine. Now check May.")]),
    ]
    explanation = explain(trace)
    assert (explanation.findings, explanation.conversations) == ([], 2)
