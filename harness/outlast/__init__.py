"""An A/B endurance benchmark for the way LLM agents handle context.

The names in __init__.pyi are the public API. Modules inside the package are not, and may change.
"""

import lazy_loader

# Loaded on first use, which keeps `outlast --help` quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
