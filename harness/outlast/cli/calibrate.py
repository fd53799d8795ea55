"""outlast calibrate"""

import os
from pathlib import Path
from typing import Any

import click

from outlast.cli.options import AMOUNT, COUNT, PATH, SECONDS, emit, writable
from outlast.display.terminal import note, warn
from outlast.errors import CutShort, InputError


@click.command("calibrate")
@click.option("--base-url", metavar="URL", help="The OpenAI-compatible endpoint to measure.")
@click.option(
    "--output", type=PATH, metavar="FILE", required=True, callback=writable, help="A new file."
)
@click.option("--provider", metavar="P", help="A profile to start from, for its quirks and prices.")
@click.option("--live", is_flag=True, help="Measure the provider's own endpoint.")
@click.option("--model", help="The model to ask for.")
@click.option("--api-key-env", metavar="NAME", help="The environment variable that holds the key.")
@click.option("--price", metavar="IN,CACHED,OUT[,WRITE]", help="US dollars per million tokens.")
@click.option("--max-cost", type=AMOUNT, metavar="USD", help="Stop before a call could pass this.")
@click.option("--token-budget", type=COUNT, help="The same, in prompt and output tokens.")
@click.option(
    "--tokenizer", metavar="NAME", help="A tiktoken encoding, a tokenizer.json or a Hub model."
)
@click.option(
    "--lifetime",
    type=SECONDS,
    help="Find the cache's lifetime, if it is under this. Takes up to seven times as long.",
)
@click.option(
    "--stream/--no-stream", default=True, help="Streaming, the default, times the first token."
)
@click.option("--retries", type=COUNT, default=6, help="Further attempts at a failed call.")
@click.option("--timeout", type=SECONDS, default="10m", help="For each attempt. Default: 10m.")
def command(
    base_url: str | None,
    output: Path,
    provider: str | None,
    live: bool,
    model: str | None,
    api_key_env: str | None,
    price: str | None,
    **options: Any,
) -> None:
    """Measure an endpoint's counts and cache, and write its profile.

    It makes a few dozen small calls, then checks the profile on new ones. Use the file with
    `outlast run --provider FILE`.
    """
    if not (base_url or live):
        raise InputError("give --base-url, or --live to call the --provider's own address.")
    if os.path.lexists(output):
        raise InputError(f"--output {output}: this file exists. Remove it, or name another.")

    from outlast.calibration.calibrate import calibrate
    from outlast.calibration.describe import describe, doubts
    from outlast.calibration.profile import as_yaml
    from outlast.providers.load import load_provider

    start = load_provider(
        provider, base_url=base_url, model=model, api_key_env=api_key_env, price=price, live=True
    )
    result = calibrate(start, progress=lambda step: note(f"Probing {step}"), **options)
    _save(as_yaml(result.profile, result.found), output)
    emit(describe(result))
    for doubt in doubts(result):
        warn(doubt)
    note(f"Saved in {output}")
    if result.stopped:
        raise CutShort(f"{result.stopped} The profile holds only what was found by then.")


def _save(profile: str, output: Path) -> None:
    """Minutes have passed since the place was checked, and the calls are paid for."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("x", encoding="utf-8") as file:
            file.write(profile)
    except OSError as error:
        emit(profile)
        raise InputError(f"--output {output}: {error.strerror}. Save the text above.") from None
