"""Small logs that are modelled on public bug reports. Their index has each one's arithmetic."""

import json
import shutil
from pathlib import Path

import pytest

CASES = Path(__file__).parents[2] / "fixtures/bills/cases"


def value_at(data, path):
    """Follows a path such as `misses.0.cause`, or `len(misses)`."""
    if path.startswith("len("):
        return len(data[path[4:-1]])
    for key in path.split("."):
        data = data[int(key) if key.isdigit() else key]
    return data


@pytest.mark.parametrize(
    "case", json.loads((CASES / "index.json").read_text()), ids=lambda case: case["kind"]
)
def test_each_case_gives_its_answer(cli, case):
    shutil.copytree(CASES, ".", dirs_exist_ok=True)
    result = json.loads(cli(*case["args"], "--format", "json").out)
    found = {path: value_at(result, path) for path in case["expect"]}
    assert found == pytest.approx(case["expect"], abs=1e-6)
