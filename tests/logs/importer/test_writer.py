from pathlib import Path

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from outlast.io.read.yaml_files import as_json, read_yaml
from outlast.io.write.terminal import printable
from outlast.logs.importer.writer import to_yaml

PIECES = [
    *"\n\n\t\r  :#-'\"\\{[,&*!|>%@`\0\x1b\x85\xa0\u2028\ufeffé😀a1.s",
    "no",
    "null",
    "---",
    "1e3",
]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
values = st.recursive(
    texts | st.none() | st.booleans() | st.integers(-99, 99) | st.just(0.25),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abn"), inner),
    max_leaves=6,
)


@settings(max_examples=150)
@given(values, texts)
def test_any_data_comes_back_the_same(value, last):
    data = {"value": value, "last": last}
    written = to_yaml(data)
    Path("s.yaml").write_bytes(written.encode())
    assert as_json(read_yaml(Path("s.yaml")).data) == yaml.safe_load(written) == data
    assert printable(written) == written


def test_source_code_stays_readable():
    data = {"steps": [{"read": "a.py", "output": "  1\tx = 1 \n  2\ty\n", "recorded": {"n": 2}}]}
    assert to_yaml(data).splitlines() == [
        "steps:",
        "  - read: a.py",
        "    output: |2",
        "        1\tx = 1 ",
        "        2\ty",
        "    recorded: {n: 2}",
    ]
