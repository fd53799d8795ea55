"""`explain` counts images and documents as `serve` does."""

import pytest

from outlast.diagnosis.explain.explain import explain
from support.traces import chat, said, system, user

# An image that is given by its address counts as 1,000 by 1,300 pixels, in patches of 28.
IMAGE_TOKENS = 36 * 47
IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}


@pytest.mark.parametrize("model", ["claude-opus-4-7", "unknown"])
def test_an_image_is_among_the_tokens_that_a_break_reads_again(model):
    def explained(*attached):
        question = {"role": "user", "content": [{"type": "text", "text": "See this."}, *attached]}
        first = chat(system("It is 10:15."), question, model=model)
        later = chat(system("It is 10:16."), question, said("Seen."), user("Next."), model=model)
        return explain([first, later])

    plain, pictured = explained(), explained(IMAGE)
    assert pictured.sizes == [size + IMAGE_TOKENS for size in plain.sizes]
    assert pictured.findings[0].reread_tokens > IMAGE_TOKENS
