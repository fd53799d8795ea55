"""What every format must give."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlast.bench.scenario.load import load_scenario
from outlast.errors import InputError
from outlast.logs.importer.importing import import_as_yaml, import_log, read_log
from outlast.logs.sessions.detect import is_log
from support import logs
from support.every_format import WRITERS
from support.logs import SOURCE, save
from support.spoiling import spoiled
from support.stories import story

every_format = pytest.mark.parametrize("name", WRITERS)


@every_format
def test_one_session_reads_alike_in_every_format(name):
    scenario = import_log(save("anything.txt", WRITERS[name]()))
    first, second = scenario.turns
    assert scenario.imported_from == name
    assert [turn.user[0].text for turn in scenario.turns] == ["Why is the área wrong?", "Test it."]
    assert [turn.reply.text for turn in scenario.turns] == ["It added the sides.", "It passes."]
    looking, mending = first.steps
    assert (looking.say.text, looking.read, looking.output.text) == (
        "Looking.",
        ("shapes.py",),
        SOURCE,
    )
    assert (mending.edit, second.steps[0].read, second.steps[0].edit) == (("shapes.py",), (), ())
    if name != "openai-messages":
        calls = [looking, mending, first, second.steps[0], second]
        recorded = [(c.recorded.prompt_tokens, c.recorded.cached_tokens) for c in calls]
        assert recorded == [(call.prompt, call.cached) for call in logs.SESSION]
        assert [call.recorded.output_tokens for call in calls] == [30] * 5
        assert [mending.idle, first.reply_idle, second.idle, second.reply_idle] == [5, 4, 600, 3]


@every_format
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_saved_on_windows_is_the_same_log(name, encoding):
    path = save("log", WRITERS[name]())
    expected = import_log(path)
    path.write_bytes(("\n" + path.read_text()).replace("\n", "\r\n").encode(encoding))
    assert import_log(path) == expected


@every_format
def test_an_unfinished_log_gives_its_whole_records(name, logged):
    path = save("log", WRITERS[name]())
    text = path.read_text()
    path.write_text(text[: text.index("It passes.") + 4])
    scenario = import_log(path)
    assert scenario.turns[-1].interrupted and len(scenario.turns[-1].steps) == 1
    assert "unfinished" in logged()


def test_a_document_in_a_fence_is_whole_and_one_with_a_gap_is_refused():
    path = save("log", logs.atif())
    text, expected = path.read_text(), import_log(path)
    path.write_text(f"```json\n{text}\n```\n")
    assert import_log(path) == expected
    path.write_text(text.replace('"Test it."', '"Test" it'))
    with pytest.raises(InputError, match="not valid JSON"):
        import_log(path)


@settings(max_examples=40)
@given(st.integers(1000, 2000))
def test_a_document_cut_anywhere_gives_a_start_of_the_whole(length):
    path = save("log", logs.atif())
    whole = story(read_log(path).main)
    path.write_text(path.read_text()[:length])
    start = story(read_log(path).main)
    assert start == whole[: len(start)]


@pytest.mark.slow
@every_format
@settings(max_examples=20)
@given(data=st.data())
def test_odd_values_give_a_scenario_that_loads_or_a_plain_error(name, data):
    path = save("log", data.draw(spoiled(WRITERS[name]())))
    try:
        written = import_as_yaml(path)
    except InputError as error:
        assert str(error).startswith("log")
        return
    path.write_text(written)
    assert load_scenario(path).scenario.turns and not is_log(path)
