"""The fixture, as a user's test meets it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import openai
import pytest

MANUAL = Path(__file__).parents[1] / "docs/ci.md"


def client(endpoint):
    return openai.OpenAI(base_url=endpoint.base_url, api_key="none", max_retries=0)


def documented_test(*changes):
    (source,) = re.findall(r"(?ms)^```py\n(.*?)^```", MANUAL.read_text(encoding="utf-8"))
    assert len([line for line in source.splitlines() if line]) <= 10
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    exec(source, names := {})
    return names["test_the_cache_holds"]


def test_the_documented_test_fails_for_a_clock_in_the_system_prompt(outlast_endpoint):
    with pytest.raises(AssertionError) as failure:
        documented_test()(outlast_endpoint)
    (found,) = outlast_endpoint.explain()["breaks"]
    assert (found["section"], found["request"]) == ("system", 1)
    for words in (found["cause"], "before: ", found["after"][-12:], f"fix:    {found['advice']}"):
        assert words in str(failure.value)
    outlast_endpoint.assert_no_breaks(allow=found["cause"])
    with pytest.raises(AssertionError):
        outlast_endpoint.assert_no_breaks(allow=["compaction"])


def test_it_passes_once_the_clock_is_moved(outlast_endpoint):
    clock = " It is {datetime.now()}."
    documented_test((clock, ""), ('"content": text', f'"content": f"{{text}}{clock}"'))(
        outlast_endpoint
    )
    assert "It is 2" in outlast_endpoint.requests[1]["messages"][-1]["content"]


def test_replies_and_tool_calls_are_scripted(outlast_endpoint):
    outlast_endpoint.reply({"name": "read", "arguments": {"path": "a.py"}}, "It is empty.")
    create = client(outlast_endpoint).chat.completions.create
    history = [{"role": "user", "content": "What is in a.py?"}]
    asking = create(model="any", messages=history).choices[0].message
    (call,) = asking.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("read", {"path": "a.py"})
    history += [asking, {"role": "tool", "tool_call_id": call.id, "content": ""}]
    assert create(model="any", messages=history).choices[0].message.content == "It is empty."
    outlast_endpoint.assert_no_breaks()


@pytest.mark.outlast(provider="deepseek", context_limit="1k")
def test_a_test_that_shows_nothing_does_not_pass(outlast_endpoint):
    create = client(outlast_endpoint).chat.completions.create
    with pytest.raises(openai.BadRequestError, match="1000 tokens"):
        create(model="any", messages=[{"role": "user", "content": "word " * 2_000}])
    with pytest.raises(AssertionError, match="No call was answered"):
        outlast_endpoint.assert_no_breaks()
    create(model="any", messages=[{"role": "user", "content": "Hi."}])
    with pytest.raises(AssertionError, match="none continues another"):
        outlast_endpoint.assert_no_breaks()
    assert outlast_endpoint.explain()["provider"] == "deepseek"


def test_loading_the_plugin_imports_nothing_else():
    code = "import sys, pytest; had = {*sys.modules}; import outlast.pytest_plugin; "
    code += "print(*{*sys.modules} - had)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names}
    assert ours == {"lazy_loader", "outlast", "outlast.pytest_plugin"}
