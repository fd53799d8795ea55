"""Uses the `outlast` command beside this Python, in an empty folder. `make test-wheel` runs it."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import outlast
from support.logs import save
from support.sessions import cold_cost, session, warm_cost

CALLS = 6


def printed(*words):
    command = [Path(sys.executable).with_name("outlast"), *words]
    home = {"HOME": str(Path.cwd()), "PATH": os.defpath}
    return subprocess.run(command, env=home, stdout=subprocess.PIPE, text=True, check=True).stdout


def data(*words):
    return json.loads(printed(*words, "--format", "json"))


assert Path(outlast.__file__).is_relative_to(sys.prefix)

trials = data("run", "review", "--turns", "2", "--out", "run")["trials"]
assert [trial["turns_completed"] for trial in trials] == [2, 2, 2]
assert "vegaEmbed" in printed("report", "run", "--format", "html")
assert "real-pi" in [agent["name"] for agent in data("list")["agents"]]

points = data("sweep", "smoke", "--arm", "prefix", "--vary", "turns=1,2")["points"]
assert [point["trials"][0]["turns_completed"] for point in points] == [1, 2]

Path("same.yaml").write_text("{kind: filter, command: [cat]}")
prefix, program = data("run", "smoke", "--arm", "prefix", "--arm", "same.yaml")["trials"]
assert math.isclose(program["cost"], prefix["cost"], rel_tol=0.01)

# Ten minutes apart, every call finds the five-minute cache cold and would find the hour's warm.
Path(".claude/projects/shop").mkdir(parents=True)
save(".claude/projects/shop/session.jsonl", session([600] * (CALLS - 1)))
assert math.isclose(data("spend")["total"]["cost"], cold_cost(CALLS, 300))

best = data("advise")["agents"][0]["advice"][0]
assert (best["setting"], best["value"]) == ("promptCacheTtl", "1h")
assert math.isclose(best["saving"], cold_cost(CALLS, 300) - warm_cost(CALLS, 3600), rel_tol=0.01)
