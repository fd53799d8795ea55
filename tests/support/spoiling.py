"""JSON of a known shape, with a few values swapped for ones that its writer never would write."""

import json

from hypothesis import strategies as st

ODD = [
    *(None, True, 0, -1, 1.5, 1e308, 10**30),
    *("", "12", "\ud800\0\x1b"),
    *([], [[]], [{}], {}, {"a": {}}),
]


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, (*path, key))


@st.composite
def spoiled(draw, sound):
    content = json.loads(json.dumps(sound))
    for _ in range(draw(st.integers(1, 4))):
        *parents, key = draw(st.sampled_from(list(places(content))[1:]))
        holder = content
        for parent in parents:
            holder = holder[parent]
        holder[key] = json.loads(json.dumps(draw(st.sampled_from(ODD))))
    return content
