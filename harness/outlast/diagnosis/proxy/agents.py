"""How to point an agent at the proxy."""


def how_to_point(base_url: str, upstream: str) -> str:
    return "Give the agent this base URL."
