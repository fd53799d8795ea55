"""Real logs in any quantity, and the least that any reader of them must do."""

import gzip
import itertools
from pathlib import Path

EVERY_LINE = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    for line in path.open(encoding="utf-8"):
        try:
            json.loads(line)
        except ValueError:
            pass
"""


def copies_of_logs(cases, megabytes=None):
    """A folder of the corpus's Claude Code logs, unzipped: once, or up to a size, with new ids."""
    source, folder, size = cases / "corpus/claude-code", Path(f"logs-{megabytes}"), 0
    if folder.exists():
        return folder
    for copy in itertools.count() if megabytes else [0]:
        for path in sorted(source.rglob("*.jsonl.gz")):
            if megabytes and size >= megabytes * 1e6:
                return folder
            target = folder / str(copy) / path.relative_to(source).with_suffix("")
            target.parent.mkdir(parents=True, exist_ok=True)
            data = gzip.decompress(path.read_bytes()).replace(b'"msg_', b'"msg%d_' % copy)
            size += target.write_bytes(data.replace(b'"sessionId":"', b'"sessionId":"%d' % copy))
    return folder
