import pytest

from outlast.errors import InputError
from outlast.io.read.assignments import parse_assignments, parse_value_lists


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("1m,6m,1h30m", ["1m", "6m", "1h30m"]),
        (" 1 min, 6 min ", ["1 min", "6 min"]),
        ("100,200,400", ["100", "200", "400"]),
        ("50,100,200,400", ["50", "100", "200", "400"]),
        ("32,000,128,000,1,000,000", ["32,000", "128,000", "1,000,000"]),
        ("1,500, 2,500", ["1,500", "2,500"]),
        ("$0.10,0.025", ["$0.10", "0.025"]),
        ('"Hi, you",Bye', ["Hi, you", "Bye"]),
        ("a=b", ["a=b"]),
    ],
)
def test_values_are_split_as_they_are_meant(typed, values):
    assert parse_value_lists([f"name={typed}"]) == {"name": values}


@pytest.mark.parametrize(
    ("given", "fix"),
    [
        (["n=1,500,2,000"], "put a space after each comma"),
        (["n=8,192,16,384"], "put a space after each comma"),
        (["n=1,,2"], "a value is empty"),
        (["n="], "a value is empty"),
        (["n=1,1"], "Give each once"),
        (['n="a,b'], "close them"),
        (["1m,6m"], "as in --vary pause="),
        (["n=1", {"n": [2]}], "given twice"),
    ],
)
def test_an_unclear_list_is_refused_with_its_fix(given, fix):
    with pytest.raises(InputError, match=fix):
        parse_value_lists(given)


def test_python_values_become_what_would_be_typed():
    assert parse_value_lists([{"n": range(1, 3), "on": [True]}]) == {
        "n": ["1", "2"],
        "on": ["true"],
    }
    assert parse_assignments(["text=a, b=c", {"n": 5}]) == {"text": "a, b=c", "n": "5"}
