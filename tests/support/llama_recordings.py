"""Three conversations of ten calls with a real llama.cpp server, replayed through the simulator."""

from pathlib import Path
from typing import NamedTuple

from outlast.io.read.json_files import read_json_lines
from outlast.llm.prompt.counting import TokenModel
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.providers.load import load_provider
from outlast.llm.simulator.cache import Simulator

NAMES = ["full_history", "drop_reads", "reminder"]
_FOLDER = Path(__file__).parents[1] / "fixtures/llama-cpp"


class Counts(NamedTuple):
    prompt: int
    cached: int


def replayed(name, **tokens):
    """The forecast and the server's counts, for each call."""
    profile = load_provider("llama-cpp").model_copy(update={"tokens": TokenModel(**tokens)})
    simulator, forecasts, reported = Simulator(profile), [], []
    for now, record in read_json_lines(_FOLDER / f"{name}.jsonl.gz"):
        forecast = simulator.read(Request.from_body(record["request"]), now)
        response, usage = record["response"], record["response"]["usage"]
        simulator.write(forecast, Message.of(response["choices"][0]["message"]), now)
        forecasts.append(Counts(forecast.prompt_tokens, forecast.cached_tokens))
        reported.append(
            Counts(usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"])
        )
    assert len(reported) == 10
    return forecasts, reported
