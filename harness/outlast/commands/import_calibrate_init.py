"""Defines the `import`, `calibrate` and `init` commands, which each write a file for `run`."""

import errno
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from outlast import bundled
from outlast.bench.runner.settings import Settings
from outlast.commands.decorators import Amount, Count, Name, parsing
from outlast.commands.inputs import Inputs
from outlast.commands.overwriting import refuse_to_replace
from outlast.commands.settings import run_settings_from
from outlast.errors import CutShort, InputError
from outlast.io.write.formatting import listed, plural
from outlast.io.write.saving import DISK_FAULTS, check_writable, save, write_failure
from outlast.io.write.terminal import emit, note, warn


@parsing
def import_log(
    log: Name, *, output: Name | None = None, redact: bool = False, prices: Name | None = None
) -> None:
    """Turn an agent's log into a scenario that you can edit or share.

        outlast import session.jsonl --output work.yaml
        outlast import ~/.claude/projects --redact --output team/

    LOG is any log or trace that `spend` or `explain` reads, as long as it holds the messages. You
    need not import a log just to replay it: `outlast run LOG` does both.

    If --output is a folder, each session gets a scenario of its own there. A folder of logs needs
    such an output.
    """
    from outlast.logs.importer.importing import import_as_yaml, is_unedited_import
    from outlast.logs.requests.read import is_trace_folder

    source, rates = Path(log), Path(prices) if prices else None
    path = None if output is None else Path(output)
    is_folder_of_logs = source.is_dir() and not is_trace_folder(source)
    if is_folder_of_logs or (path and (path.is_dir() or str(output).endswith(("/", os.sep)))):
        _import_into_folder(source, path, redact, rates)
        return
    check_writable(path)
    scenario = import_as_yaml(source, redact=redact, prices=rates)
    if path and not is_unedited_import(path, scenario):
        refuse_to_replace(path, [str(log), prices])
    emit(scenario, path, private=not redact)
    if path:
        note(f"Wrote {path}. Next: outlast run {shlex.quote(str(path))}")


def _import_into_folder(logs: Path, folder: Path | None, redact: bool, prices: Path | None) -> None:
    """Write a scenario into `folder` for each session. One that was edited there is left alone."""
    from outlast.logs.importer.import_folder import import_sessions
    from outlast.logs.importer.importing import is_unedited_import

    if folder is None or folder.is_file() or folder.suffix.lower() in (".yaml", ".yml"):
        raise InputError(
            f"{logs}: this is a folder, so each of its sessions needs a file. "
            "Give --output FOLDER, or name one log."
        )
    check_writable(folder / "session.yaml")
    written = 0
    for name, scenario in import_sessions(logs, redact=redact, prices=prices):
        path = folder / name
        if os.path.lexists(path) and not is_unedited_import(path, scenario):
            warn(f"{path}: this file was edited, so it is kept. Remove it to import it again.")
        else:
            emit(scenario, path, private=not redact)
            written += 1
    note(
        f"Wrote {plural(written, 'scenario')} in {folder}. "
        f"Next: outlast run {shlex.quote(str(folder))}"
    )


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


@parsing
def init(
    folder: Name = ".",
    *,
    kind: Literal["python", "filter", "proxy", "agent"] = "python",
    say: Callable[[str], None] = note,
) -> None:
    """Write an example scenario and strategy (arm) for you to edit.

        outlast init
        outlast init my-benchmark --kind proxy

    The files go in FOLDER, or else in the current folder. Their comments explain each part. No
    existing file is replaced.
    """
    copies = {Path(folder, template.name): template for template in bundled.templates(kind)}
    scenario, arm, *_ = copies
    try:
        if scenario.exists() and kind != "python":
            del copies[scenario]  # A program joins the scenario of an earlier `init`.
        for path in copies:
            if path.exists():
                raise InputError(
                    f"{path}: this file already exists. Move it, or name another folder."
                )
        for path, template in copies.items():
            save(path, [template.read_bytes()])
    except OSError as error:
        raise write_failure(folder, error, "Name another folder.") from None
    written = listed([shlex.quote(str(path)) for path in copies])
    command = shlex.join(["outlast", "run", str(scenario), "--arm", "prefix", "--arm", str(arm)])
    say(f"Wrote {written}. Try them:\n  {command}")
