import random
from operator import attrgetter

from outlast.bench.audit.text_search import TextSearch
from outlast.bench.audit.words import Words
from outlast.bench.context.items import Note

NAMES = [f"parse_header_{number}" for number in range(12)]


def test_a_search_agrees_with_reading_every_item_while_items_come_and_go():
    chance = random.Random(0)
    clues = dict(zip(NAMES, Words([" ".join(NAMES)]).singles[0].tolist(), strict=True))
    held, answers = [], set()
    search = TextSearch(held, attrgetter("text"))
    for step in range(90):
        removed = chance.sample(held, len(held) // 3)
        added = [Note(" ".join(chance.choices(NAMES, k=chance.randrange(5))))]
        held = [item for item in held + added if item not in removed]
        search.update(removed, added)
        if step % 3:
            continue  # Some items are gone before any search has read them.
        for name in NAMES:
            is_there = any(name in item.text.split() for item in held)
            assert search.has_clue(clues[name]) == is_there
            assert search.has_text(name) == any(name in item.text for item in held)
            answers.add(is_there)
    assert answers == {True, False}


def test_a_text_is_found_in_an_item_of_just_its_length():
    for length in (1, 7, 8, 9):
        search = TextSearch([Note("x" * length)], attrgetter("text"))
        assert search.has_text("x" * length)
        assert not search.has_text("x" * (length + 1))
