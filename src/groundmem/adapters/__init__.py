"""Ways into control loops. `adapters.gymnasium` and `adapters.lerobot` need those packages."""

from groundmem.adapters.client import ProxyClient

__all__ = ["ProxyClient"]
