"""A run or a recording is the same once its files have been compressed."""

import gzip
import shutil
from pathlib import Path

import pytest
import zstandard

import outlast

STORED = Path(__file__).parents[2] / "fixtures/format-1"
PACKERS = {".gz": gzip.compress, ".zst": zstandard.compress}


def compress(folder, suffix):
    for path in [*Path(folder).glob("*.json*")]:
        path.with_name(path.name + suffix).write_bytes(PACKERS[suffix](path.read_bytes()))
        path.unlink()


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("folder", ["run", "recording"])
def test_it_is_explained_alike(folder, suffix):
    shutil.copytree(STORED / folder, folder)
    plain = outlast.explain(folder)
    compress(folder, suffix)
    assert outlast.explain(folder) == plain


def test_a_resume_pays_for_no_call_again(cli):
    whole = outlast.run("smoke", arm="prefix")["trials"]
    assert cli("run", "smoke", "--arm=prefix", "--max-total-tokens=1000", "--out=run").code == 3
    before = Path("run/trace.jsonl").read_bytes()
    compress("run", ".gz")
    assert "already holds a run" in cli("run", "smoke", "--out=run").err
    assert outlast.run(resume="run", max_total_tokens="1M")["trials"] == whole
    assert Path("run/trace.jsonl").read_bytes().startswith(before)


@pytest.mark.parametrize("suffix", PACKERS)
def test_no_output_is_written_over_a_compressed_ledger(cli, suffix):
    shutil.copytree(STORED / "run", "run")
    compress("run", suffix)
    ledger = Path(f"run/usage.jsonl{suffix}")
    before = ledger.read_bytes()
    refused = cli("report", "run", "--output", ledger)
    assert refused.code == 2 and "this is an input" in refused.err
    assert ledger.read_bytes() == before
