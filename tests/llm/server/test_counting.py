"""The server counts what is not text, and loses its cache, as the providers' guides say."""

import base64
import struct
import zlib
from io import BytesIO

import httpx2
import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import Request
from outlast.llm.providers.load import load_provider
from outlast.llm.simulator.attachments import image_tokens
from outlast.llm.simulator.lifetimes import TwoLifetimeSimulator
from support.serving import serving

MARK = {"cache_control": {"type": "ephemeral"}}
HOURLY = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
SYSTEM, QUESTION = generate("system", 1_996), generate("question", 2_996)
CLAUDE = "claude-sonnet-5"
PAGE = 36 * 47  # 1,000 by 1,300 pixels, in patches of 28


@pytest.fixture(scope="module")
def post():
    headers = {"anthropic-version": "2023-06-01"}
    with serving("anthropic") as url, httpx2.Client(trust_env=False, headers=headers) as http:
        yield lambda route, **body: http.post(url + route, json=body).raise_for_status().json()


def text(words, **more):
    return {"type": "text", "text": words, **more}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def png(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + chunk).decode()


def pdf(*page_texts):
    writer, file = PdfWriter(), BytesIO()
    font = DictionaryObject({NameObject("/BaseFont"): NameObject("/Helvetica")})
    for words in page_texts:
        page, content = writer.add_blank_page(612, 792), DecodedStreamObject()
        fonts = DictionaryObject({NameObject("/F"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        content.set_data(f"BT /F 12 Tf ({words}) Tj ET".encode())
        page.replace_contents(content)
    writer.write(file)
    return base64.b64encode(file.getvalue()).decode()


def block(kind, source, **fields):
    return {"type": kind, "source": {"type": source, **fields}}


@pytest.mark.parametrize(
    ("attachment", "tokens"),
    [
        (block("image", "base64", data=png(1_000, 500)), 36 * 18),
        (block("image", "base64", data="not an image"), PAGE),
        (block("image", "url", url="http://127.0.0.1:9/never-fetched.png"), PAGE),
        (block("document", "text", data=generate("document", 20_000)), 20_000),
        (block("document", "content", content=[text(generate("document", 300))]), 300),
        (block("document", "base64", data=pdf("one two three", "four five")), 2 * PAGE + 6),
        (block("document", "base64", data=pdf("damaged")[:200]), 2_250 + PAGE),
    ],
)
def test_an_attachment_counts_by_what_it_holds(post, attachment, tokens):
    counted = post("/messages/count_tokens", model=CLAUDE, messages=[user(attachment)])
    assert counted["input_tokens"] == 7 + tokens


def test_openais_two_apis_count_an_image_alike(post):
    url = f"data:image/png;base64,{png(1_024, 1_024)}"
    item = user({"type": "input_image", "image_url": url})
    message = user({"type": "image_url", "image_url": {"url": url}})
    assert post("/responses/input_tokens", model="gpt-4o", input=[item])["input_tokens"] == 7 + 765
    chat = post("/chat/completions", model="gpt-4o", messages=[message])
    assert chat["usage"]["prompt_tokens"] == 7 + 765


@pytest.mark.parametrize(
    ("model", "size", "detail", "tokens"),
    [
        ("claude-sonnet-4-5", (1_000, 1_000), "", 36 * 36),
        ("claude-sonnet-4-5", (3_136, 560), "", 56 * 10),
        ("claude-sonnet-4-5", (4_000, 4_000), "", 39 * 39),
        ("claude-opus-4-7", (3_840, 2_160), "", 92 * 52),
        ("gpt-4o", (2_048, 4_096), "high", 85 + 6 * 170),
        ("gpt-4o", (2_048, 4_096), "low", 85),
        ("gpt-5.1", (512, 512), "", 70 + 140),
        ("gpt-5.4", (3_200, 3_200), "", 2_500 * 1.2),
        ("gpt-5.5", (3_200, 3_200), "auto", 10_000 * 1.2),
        ("gpt-6-astra", (3_200, 3_200), "high", 2_500 * 1.2),
        ("gemini-3-pro", (10, 10), "", 1_120),
    ],
)
def test_each_maker_has_its_rule_for_images(model, size, detail, tokens):
    assert image_tokens(model, *size, detail) == tokens


@pytest.mark.parametrize(
    ("change", "cached"),
    [
        ({"max_tokens": 2}, 5_000),
        ({"tool_choice": {"type": "auto"}}, 5_000),
        ({"tool_choice": {"type": "none"}}, 2_000),
        ({"output_config": {"effort": "low"}}, 2_000),
        ({"thinking": {"type": "adaptive"}}, 2_000),
        ({"speed": "fast"}, 0),
    ],
)
def test_claude_loses_its_messages_to_a_changed_parameter(post, request, change, cached):
    body = {"model": request.node.name, "max_tokens": 1, "system": [text(SYSTEM, **MARK)]}
    body["messages"] = [user(text(QUESTION, **MARK))]
    calls = [post("/messages", **sent) for sent in (body, body | change, body | change, body)]
    read = [call["usage"]["cache_read_input_tokens"] for call in calls]
    assert read == [0, cached, 5_000, 5_000]


@pytest.mark.parametrize("change", [{"prompt_cache_key": "b"}, {"reasoning": {"effort": "low"}}])
def test_responses_loses_everything_to_another_key_or_effort(request, change):
    body = {"model": request.node.name, "input": QUESTION, "prompt_cache_key": "a"}
    with serving("openai-responses") as url, httpx2.Client(trust_env=False) as http:
        calls = [http.post(f"{url}/responses", json=b).json() for b in (body, body | change, body)]
    read = [call["usage"]["input_tokens_details"]["cached_tokens"] for call in calls]
    assert read == [0, 0, 3_000]


def test_writes_are_split_between_the_lifetimes_by_position(post):
    body = {"model": "split", "max_tokens": 1, "system": [text(SYSTEM, **HOURLY)]}
    calls = [
        post("/messages", **body, messages=[user(text(words, **MARK))])
        for words in (QUESTION, generate("other", 96))
    ]
    written = [[*call["usage"]["cache_creation"].values()] for call in calls]
    assert written == [[3_000, 2_000], [100, 0]]


def test_only_what_was_marked_for_an_hour_outlives_five_minutes():
    messages = [{"role": "system", "content": [text(SYSTEM, **HOURLY)]}]
    request = Request.from_body({"messages": [*messages, user(text(QUESTION, **MARK))]})
    simulator = TwoLifetimeSimulator(load_provider("anthropic"), 100_000, seed=0)
    counts = []
    for now in (0, 200, 1_000, 5_000):
        simulator.write(forecast := simulator.read(request, now), None, now)
        counts.append((forecast.cached_tokens, forecast.cache_write_tokens))
    assert counts == [(0, 5_000), (5_000, 0), (2_000, 3_000), (0, 5_000)]
