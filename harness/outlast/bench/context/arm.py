"""The interface of an arm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, dataclass_transform

from outlast.bench.context.context import Context
from outlast.bench.context.items import Item
from outlast.llm.providers.prices import Prices
from outlast.llm.providers.profile import CacheRule


class Env(Protocol):
    """What an arm may know and do at one call. The rest of the script stays hidden."""

    @property
    def turn(self) -> int: ...

    @property
    def step(self) -> int: ...

    @property
    def is_sub_agent(self) -> bool: ...

    @property
    def limit(self) -> int:
        """The context window, in tokens."""

    @property
    def reply_tokens(self) -> int:
        """How much of the window this call's reply takes."""

    @property
    def idle(self) -> float:
        """Seconds since this conversation's last call."""

    @property
    def prices(self) -> Prices | None: ...

    @property
    def cache(self) -> CacheRule: ...

    def share(self, amount: float) -> int:
        """A size setting in tokens: up to 1 it is a share of the window, above that a count."""

    def is_over(self, item: Item, after: int | None = None) -> bool:
        """Whether the item's turn has ended, or it has been sent for `after` steps."""

    def tokens(self, what: str | Item | Context) -> int:
        """The size of a text, of an item's text, or of the whole prompt that a context makes."""

    def complete(self, context: Context, max_tokens: int) -> str | None:
        """Call the model, charged and recorded. None if that did not fit, or it wrote nothing."""


@dataclass_transform()
class Arm:
    """A context strategy. Annotated attributes are its settings; each conversation gets its own."""

    search: ClassVar[Mapping[str, Sequence[object]]] = {}
    """The values of each setting that `outlast tune` tries."""

    def __init_subclass__(cls) -> None:
        dataclass(cls)

    def __call__(self, context: Context, env: Env) -> Context:
        raise NotImplementedError("an Arm must define __call__(self, context, env)")
