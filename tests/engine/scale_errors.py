"""How far a scale fitted on generated prose is off on other kinds of text, for SmolLM2."""

import gzip
import subprocess
import sys
from pathlib import Path

from tabulate import tabulate

from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.tokenizers import count_tokens, huggingface_tokenizer

ROOT = Path(__file__).resolve().parents[2]


def samples():
    pytest = [sys.executable, "-m", "pytest", "-v", "tests/simulator/test_documented_behaviour.py"]
    recording = ROOT / "tests/fixtures/llama-cpp/full_history.jsonl.gz"
    sources = sorted(ROOT.glob("harness/outlast/llm/simulator/*.py"))
    return {
        "Generated prose": generate("unseen", 5_000),
        "English (the licence)": (ROOT / "LICENSE").read_text(),
        "Python (the simulator)": "".join(path.read_text() for path in sources),
        "JSON (recorded calls)": gzip.decompress(recording.read_bytes()).decode(),
        "Test output (pytest -v)": subprocess.check_output(pytest, cwd=ROOT, text=True),
    }


def main():
    real = huggingface_tokenizer(str(ROOT / ".engine/models/hf/tokenizer.json")).count
    scale = real(generate("fitted", 1_100)) / 1_100
    shares = {kind: count_tokens(text) / real(text) for kind, text in samples().items()}
    rows = [(kind, share - 1, share * scale - 1) for kind, share in shares.items()]
    print(tabulate(rows, ("text", "cl100k_base", f"scaled by {scale:.2f}"), floatfmt="+.1%"))


if __name__ == "__main__":
    main()
