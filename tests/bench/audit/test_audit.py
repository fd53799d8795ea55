"""What a prompt is credited with, when an arm has put it in words of its own."""

import pytest

from outlast import CacheMarker, Command, Context, FileRead, Note, Section, User
from outlast.bench.audit.audit import Audit
from outlast.bench.context.items import scripted

SYSTEM = (Section(("Be brief.",)), Section(("Never push to main.",)))


def audited(history, sent, system=SYSTEM):
    """The audit of a call that sends `sent` in place of `history`, and that call's context."""
    audit, offered = Audit(), Context(tuple(map(scripted, history)), SYSTEM)
    audit.expect(offered.items)
    context = offered.with_items(sent).with_system(system)
    audit.update(offered, context, SYSTEM)
    return audit, context


def command(text, call_id="c1"):
    return Command(text, id=call_id, name="run", arguments="{}", label="$", batch="1")


@pytest.mark.parametrize("quoted", [0, 1, 2, 3])
def test_each_quotation_stands_for_one_copy(quoted):
    said = "Please run the whole test suite again."
    audit, _ = audited([User(said) for _ in range(3)], [Note(f"Asked: {f'{said} ' * quoted}")])
    assert audit.forgotten == 3 - quoted
    assert audit.kept == pytest.approx(quoted / 3)


@pytest.mark.parametrize(
    ("note", "forgotten"), [("The user said: go", 0), ("An algorithm was chosen long ago.", 1)]
)
def test_a_short_text_counts_only_as_a_whole_word(note, forgotten):
    assert audited([User("go")], [Note(note)])[0].forgotten == forgotten


@pytest.mark.parametrize(
    ("system", "notes", "held"),
    [
        (SYSTEM[::-1], [], True),
        (SYSTEM[:1], ["Remember: Never push to main."], True),
        (SYSTEM[:1], [], False),
        (SYSTEM[1:], ["Be short."], False),
    ],
)
def test_the_system_prompt_is_held_only_if_every_piece_is(system, notes, held):
    audit, sent = audited([], map(Note, notes), system)
    assert audit.holds_system(sent, SYSTEM) is held


def test_what_is_dropped_later_is_forgotten_then():
    first, second = User("Rename the parser."), User("Rename the printer.")
    audit, whole = audited([first, second], [first, second])
    assert audit.forgotten == 0
    audit.update(whole, whole.remove([first]), SYSTEM)
    assert (audit.forgotten, audit.holds(first), audit.holds(second)) == (1, False, True)


def test_another_calls_result_does_not_stand_for_an_output():
    output = command("collected 12 items\n" + "." * 12 + "\n12 passed in 0.31 s")
    other = command("collected 12 items [cut]", "c2")
    assert not audited([output], [other])[0].remains_of(output)
    assert audited([output], [command(other.text)])[0].remains_of(output)


def test_a_cache_marker_does_not_stand_in_for_an_empty_read():
    read = FileRead("", id="c1", name="read", arguments="{}", label="a", batch="1", path="a")
    audit, _ = audited([read], [CacheMarker()])
    assert (audit.files.knows(read, 0), audit.files.stale_copies({"a": 1})) == (False, 0)
