"""Verified progress and useful recall for robot policies whose weights stay frozen."""

import lazy_loader

# The names are in __init__.pyi. Each loads on first use, so that a command loads only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
