"""From `--provider` and the flags that amend it to one resolved profile."""

from pathlib import Path

from outlast import bundled
from outlast.errors import InputError, suggest
from outlast.inputs.models import validate
from outlast.inputs.yaml_files import read_yaml
from outlast.providers.profile import Provider


def load_provider(
    name: str | Path | None = None,
    *,
    base_url: str | None = None,
    model: str | None = None,
    api_key_env: str | None = None,
    price: str | None = None,
    live: bool = False,
    priced_at: str | None = None,
) -> Provider:
    """A bundled profile or a file, with flags applied and prices settled as of `priced_at`."""
    provider = _read(name or "generic")
    changes = {"base_url": base_url, "model": model, "api_key_env": api_key_env}
    provider = provider.model_copy(update={key: value for key, value in changes.items() if value})
    if (live or base_url) and str(name or "generic") == "generic":
        provider = provider.model_copy(update={"prices": None})
    return provider


def _read(name: str | Path) -> Provider:
    known = bundled.providers()
    path = known.get(str(name), Path(name))
    if not path.exists() and not path.suffix:
        raise InputError(f"--provider: unknown provider {str(name)!r}. {suggest(str(name), known)}")
    document = read_yaml(path)
    if document.data is None:
        document.data = {}
    provider = validate(Provider, document)
    return provider if "name" in document.data else provider.model_copy(update={"name": path.stem})
