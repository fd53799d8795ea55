from contextlib import contextmanager

from outlast.llm.providers.load import load_provider
from outlast.llm.providers.profile import Provider
from outlast.llm.server.app import make_app
from outlast.llm.server.listening import in_background as hosting


@contextmanager
def serving(provider=None, **options):
    """`outlast serve` in a thread: `with serving("deepseek", context_limit=4096) as base_url`.

    `provider` is a name, a path or a Provider. The options are those of `make_app`.
    """
    profile = provider if isinstance(provider, Provider) else load_provider(provider)
    with hosting(make_app(profile, **options)) as address:
        yield f"{address}/v1"
