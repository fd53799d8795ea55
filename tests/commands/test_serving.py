import socket
from urllib.parse import urlsplit

import openai
import pytest

import outlast


def test_serve_gives_a_base_url_and_frees_its_port_even_after_an_error(capsys):
    with pytest.raises(ZeroDivisionError), outlast.serve(context_limit="2k") as url:
        (model,) = openai.OpenAI(base_url=url, api_key="none").models.list()
        with pytest.raises(outlast.OutlastError, match="cannot listen"):
            outlast.serve(port=urlsplit(url).port).__enter__()
        raise ZeroDivisionError
    assert (model.max_model_len, capsys.readouterr().out) == (2_000, "")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(url).port))


def test_a_recording_is_whole_when_its_block_ends(tmp_path):
    with outlast.serve() as model, outlast.record(upstream=model, out=tmp_path / "made") as url:
        create = openai.OpenAI(base_url=url, api_key="none").chat.completions.create
        said = [{"role": "user", "content": "Hi."}]
        said += [create(model="a", messages=said).choices[0].message, *said]
        create(model="b", messages=said)
    found = outlast.explain(tmp_path / "made", fail_on="break")
    assert (found["calls_with_usage"], found["passed"]) == (2, False)
