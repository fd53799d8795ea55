import contextlib
import gzip
import json
from pathlib import Path

import pytest
import yaml
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.read.json_files import read_json, read_json_lines, skip_unfinished, yield_damage
from outlast.io.read.text import read_lines, read_text
from outlast.io.read.yaml_files import as_json, read_yaml

TEXT = "name: café au lait\nnote: |\n  one\n  two\n"


def saved(data):
    path = Path("file")
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstandard.compress])
def test_however_it_was_saved(ending, encoding, pack):
    path = saved(pack(TEXT.replace("\n", ending).encode(encoding)))
    assert read_yaml(path).data == {"name": "café au lait", "note": "one\ntwo\n"}


def test_another_encoding_is_refused_not_guessed():
    with pytest.raises(InputError, match=r"0xe9.*Save it as UTF-8"):
        read_text(saved(TEXT.encode("cp1252")))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_lone_surrogates_pass_and_half_a_last_character_is_left_out(encoding):
    data = "name: \ud800 \0 é".encode(encoding, "surrogatepass")
    assert read_text(saved(data)) == "name: \ud800 \0 é"
    assert read_text(saved(data[:-1])) == "name: \ud800 \0 "


@pytest.mark.parametrize("length", [*range(65_532, 65_538), 3_000_000])
def test_a_line_is_whole_wherever_a_read_ends(length):
    lines = ["a" * length + "\r\n", "é\u2028b\rc\n", "\r\n", "no line feed\r", "last"]
    assert list(read_lines(saved("".join(lines)))) == [line.encode() for line in lines]


@pytest.mark.parametrize("name", ["file.gz", "file.zst", "-"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstandard.compress])
def test_the_content_decides_the_compression_and_not_the_name(name, pack):
    assert read_text(saved(pack(TEXT.encode())).rename(name)) == TEXT


@pytest.mark.parametrize("spoil", [lambda data: data[:-12], lambda data: data[:4] + b"\xff" * 400])
@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress])
def test_damaged_compressed_data_is_refused(pack, spoil):
    with pytest.raises(InputError, match="cut off or damaged"):
        read_text(saved(spoil(pack(TEXT.encode()))))


def test_a_line_beyond_the_limit_is_named(monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_BYTES", 1_000_000)
    with pytest.raises(InputError, match="file:3: larger than the limit of 1 MB"):
        list(read_lines(saved("a\nb\n" + "c" * 1_000_001 + "\n")))


def test_the_size_limit_holds_after_decompression():
    with pytest.raises(InputError, match="limit of 2 MB"):
        read_text(saved(gzip.compress(b"a" * 3_000_000)), limit=2_000_000)


def test_only_an_unfinished_last_line_is_forgiven():
    path = saved('{"a": 1}\n\n{"b": "é'.encode()[:-1])
    assert list(read_json_lines(path, skip_unfinished)) == [(1, {"a": 1})]
    with pytest.raises(InputError, match="file:3:"):
        list(read_json_lines(path))
    with pytest.raises(InputError, match="file:1:"):
        list(read_json_lines(saved('{"a": \n{"b": 2}\n'), skip_unfinished))


def test_a_damaged_line_is_yielded_in_its_place_and_unusual_ones_are_read():
    path = saved(b'"\\ud800"\n"\xff"\n\xef\xbb\xbf18446744073709551617\n')
    surrogate, (_, damaged), large = read_json_lines(path, yield_damage)
    assert (surrogate, large) == ((1, "\ud800"), (3, 2**64 + 1))
    assert (damaged.number, damaged.is_unfinished) == (2, False)


@pytest.mark.parametrize("read", [read_yaml, read_json])
def test_deep_nesting_is_refused(read):
    with pytest.raises(InputError, match="Flatten"):
        read(saved("[" * 100_000))


def test_an_alias_bomb_is_refused():
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    with pytest.raises(InputError, match="aliases expand"):
        read_yaml(saved("\n".join(["a0: &a0 x", *lines])))


def test_merges_thousands_and_raw_escapes():
    text = "a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\nc: {tokens: 1,200,000}\nd: \x1b[31m\n"
    data = read_yaml(saved(text)).data
    assert (data["b"], data["c"]) == ({"y": "3", "x": "1"}, {"tokens": "1,200,000"})
    assert data["d"] == "\x1b[31m"


def test_free_form_data_gets_types():
    data = read_yaml(saved("[False, .5, -3, 1e3, '4', no, 007, 1.2.3, .]")).data
    assert as_json(data) == [False, 0.5, -3, 1000.0, "4", "no", "007", "1.2.3", "."]


TREES = st.recursive(
    st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("abc é:#", min_size=1), inner),
)


@pytest.mark.slow
@given(TREES, st.sampled_from([yaml.safe_dump, lambda tree: json.dumps(tree, ensure_ascii=True)]))
def test_text_survives_a_round_trip(tree, dump):
    assert read_yaml(saved(dump([tree]))).data == [tree]


@given(st.text("ab:-[]{},&*!|>'\"\\U#?<% \n\t1", max_size=30) | st.binary(max_size=30))
def test_anything_else_is_refused_clearly(data):
    with contextlib.suppress(InputError):
        assert isinstance(read_yaml(saved(data)).data, str | list | dict | None)
