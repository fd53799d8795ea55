"""Defines `Arm`, the base class of context strategies, and the `Env` that an arm is given."""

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
    def turn(self) -> int:
        """The number of the current turn, which is a user message and all that follows it."""

    @property
    def step(self) -> int:
        """The number of the current step, which is one scripted call to the model."""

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
    def prices(self) -> Prices | None:
        """The model's prices, or None if they are unknown."""

    @property
    def cache(self) -> CacheRule:
        """How the provider's prompt cache works."""

    def share(self, amount: float) -> int:
        """Convert a size setting to tokens: up to 1 is a share of the window, more is a count."""

    def is_over(self, item: Item, after: int | None = None) -> bool:
        """Whether the item's turn has ended, or it has been sent for `after` steps."""

    def tokens(self, what: str | Item | Context) -> int:
        """The size of a text, of an item's text, or of the whole prompt that a context makes."""

    def complete(self, context: Context, max_tokens: int, model: str | None = None) -> str | None:
        """Call the model and return its text. The call is charged and recorded.

        `model` names another of the provider's models. One that it does not list means the trial's.
        The result is None if the prompt did not fit the window, or the model wrote nothing.
        """


@dataclass_transform()
class Arm:
    """A context strategy, which is called before each model call and returns what to send.

    Annotated attributes are its settings. Each conversation gets its own instance.
    """

    search: ClassVar[Mapping[str, Sequence[object]]] = {}
    """The values of each setting that `outlast tune` tries."""

    def __init_subclass__(cls) -> None:
        dataclass(cls)

    def __call__(self, context: Context, env: Env) -> Context:
        raise NotImplementedError("an Arm must define __call__(self, context, env)")
