"""Defines `outlast calibrate`, which measures a real endpoint and writes its profile."""

import errno
import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from outlast.bench.runner.settings import Settings
from outlast.commands.common.decorators import Amount, Count, Name, parsing
from outlast.commands.common.inputs import Inputs
from outlast.commands.common.settings import run_settings_from
from outlast.errors import CutShort, InputError
from outlast.io.write.saving import DISK_FAULTS, check_writable, save
from outlast.io.write.terminal import emit, note, warn


@parsing
def calibrate(
    *,
    output: Name,
    base_url: str | None = None,
    provider: Name | None = None,
    live: bool = False,
    model: str | None = None,
    api: Literal["chat", "anthropic", "responses"] | None = None,
    api_key_env: str | None = None,
    price: str | None = None,
    max_cost: Amount | None = None,
    max_total_tokens: Count | None = None,
    tokenizer: Name | None = None,
    lifetime: Amount | None = None,
    stream: bool = True,
    retries: Count = 6,
    timeout: Amount = 600,
    say: Callable[[str], None] = note,
) -> None:
    """Measure how a real endpoint caches, and write its profile.

        outlast calibrate --base-url http://localhost:8080/v1 --output local.yaml
        outlast run bugfix --provider local.yaml

    A profile is the file that tells the simulator how a provider behaves. This command makes a few
    dozen small calls to the real endpoint, and then checks the profile against new ones.
    """
    keywords = locals()
    settings = Settings(**run_settings_from(keywords, Inputs()))
    from outlast.calibration import calibrate as calibration
    from outlast.calibration import describe
    from outlast.calibration.profile import as_yaml
    from outlast.llm.providers.load import load_provider

    path = Path(output)
    check_writable(path)
    if not (base_url or live):
        raise InputError("give --base-url, or --live to call the --provider's own address.")
    if os.path.lexists(path):
        raise InputError(f"--output {path}: this file exists. Remove it, or name another.")
    flags = {name: keywords[name] for name in ("base_url", "model", "api", "api_key_env", "price")}
    starting_profile = load_provider(keywords["provider"], live=True, **flags)
    result = calibration.calibrate(
        starting_profile, settings, keywords["tokenizer"], keywords["lifetime"]
    )
    profile = as_yaml(result.profile, result.findings)
    try:
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, "it exists by now")
        save(path, [profile.encode()])
    except OSError as error:
        # The calls are paid for, so the profile is printed if it cannot be saved.
        emit(profile)
        error_class = CutShort if error.errno in DISK_FAULTS else InputError
        raise error_class(f"--output {path}: {error.strerror}. Save the text above.") from None
    say(describe.describe(result))
    for doubt in describe.profile_warnings(result):
        warn(doubt)
    note(f"Saved in {path}")
    if result.stopped:
        raise CutShort(f"{result.stopped} The profile holds only what was found by then.")
