"""An A/B endurance benchmark for the way LLM agents handle context.

The names below are the public API. Modules inside the package are not, and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from outlast.api import calibrate as calibrate
    from outlast.api import check as check
    from outlast.api import compare as compare
    from outlast.api import explain as explain
    from outlast.api import import_log as import_log
    from outlast.api import prompts as prompts
    from outlast.api import report as report
    from outlast.api import run as run
    from outlast.api import tune as tune
    from outlast.context.arm import Arm as Arm
    from outlast.context.arm import Env as Env
    from outlast.context.context import Context as Context
    from outlast.context.context import Tool as Tool
    from outlast.context.items import CacheMarker as CacheMarker
    from outlast.context.items import Command as Command
    from outlast.context.items import FileEdit as FileEdit
    from outlast.context.items import FileRead as FileRead
    from outlast.context.items import Item as Item
    from outlast.context.items import Note as Note
    from outlast.context.items import Reminder as Reminder
    from outlast.context.items import Reply as Reply
    from outlast.context.items import Summary as Summary
    from outlast.context.items import ToolCall as ToolCall
    from outlast.context.items import User as User
    from outlast.context.system import Section as Section
    from outlast.context.system import Varies as Varies
    from outlast.errors import OutlastError as OutlastError

# Loaded on first use, which keeps `outlast --help` quick.
_HOMES = {
    "api": "calibrate check compare explain import_log prompts report run tune",
    "context.arm": "Arm Env",
    "context.context": "Context Tool",
    "context.items": "CacheMarker Command FileEdit FileRead Item Note Reminder Reply Summary "
    "ToolCall User",
    "context.system": "Section Varies",
    "errors": "OutlastError",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'outlast' has no attribute {name!r}")
    return getattr(importlib.import_module(f"outlast.{_HOME_OF[name]}"), name)
