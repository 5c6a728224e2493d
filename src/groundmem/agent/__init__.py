"""The loop: the one place where progress, memory and the policy meet."""

from groundmem.agent.agent import Agent, Policy

__all__ = ["Agent", "Policy"]
