import pytest

from engine.llama import TOKENIZER
from support.llama_recordings import NAMES, replayed

# Counted from chatml-tools.jinja.
TEMPLATE = {
    "per_request": 4,
    "per_message": 5,
    "per_reply": 1,
    "per_tool_list": 12,
    "per_tool_call": 12,
    "tools_json": "spaced",
}


@pytest.mark.parametrize("name", NAMES)
def test_the_models_tokenizer_gives_the_recorded_counts(name):
    forecasts, reported = replayed(name, huggingface=str(TOKENIZER), **TEMPLATE)
    for ours, theirs in zip(forecasts, reported, strict=True):
        assert ours.prompt == theirs.prompt
        assert abs(ours.cached - theirs.cached) <= 1
