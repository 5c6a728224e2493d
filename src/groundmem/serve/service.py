"""What all the clients of one proxy share."""

import itertools
import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from os import PathLike
from typing import Any

from msgspec import structs

from groundmem.agent import Agent
from groundmem.agent.examples import Examples
from groundmem.errors import Error
from groundmem.memory import Memory
from groundmem.serve.access import Access
from groundmem.serve.agents import make_agent, rehearse
from groundmem.serve.fitting import Fit
from groundmem.serve.log import note
from groundmem.serve.rejoining import OpenEpisodes
from groundmem.serve.settings import Settings
from groundmem.serve.upstream import GLANCE

MAX_CLIENTS = 256


class Service:
    """The settings, the store and the limits of a running proxy.

    Attributes:
        max_bytes: the size of the largest message.
        warn: logs a warning, but each text only once.
        clients: the numbers of the clients that are being served.
        ready: is set once the models are loaded.
        agents: by its robot's name, each client's latest. It stays for a while after its client has gone.
        fits: by its host, the last fitted profile that can hold an arm.
        is_watched: tells whether an operator is there to judge what no verifier can.
    """

    def __init__(
        self, settings: Settings, memory: str | PathLike[str] | None, access: Access, max_bytes: int
    ) -> None:
        self.access, self.max_bytes = access, max_bytes
        with ExitStack() as undo:
            self.memory = None if memory is None else undo.enter_context(Memory(memory))
            # Each episode has an agent of its own, and they share what was learned from the examples.
            examples = Examples(settings.robot, settings.agent.get("examples"), self.memory)
            self.settings = replace(settings, agent={**settings.agent, "examples": examples})
            # Settings that do not fit the store or the profile should fail before any client is served.
            make_agent(self.settings, structs.replace(settings.robot, detector=False), self.memory)
            undo.pop_all()
        self.warn = lru_cache(1024)(lambda message: note("warning", logging.WARNING, message=message))
        self.episodes = OpenEpisodes(settings.rejoin, self.warn)
        self.stopping, self.closed = threading.Event(), threading.Event()
        self.clients: set[int] = set()
        self.numbers = itertools.count(1)
        self.ready = threading.Event()
        self.agents: dict[str, Agent] = {}
        self.is_watched: Callable[[], bool] = bool
        self.fits: dict[str, Fit] = {}
        self._names_in_use, self._naming = set[str](), threading.Lock()

    @property
    def full(self) -> bool:
        """No further client can be taken."""
        return len(self.clients) >= MAX_CLIENTS

    def load_models(self, given: Settings) -> None:
        """Clients can connect meanwhile, and their first episodes wait. A wrong setting raises."""
        settings = self.settings
        for blind_spot in rehearse(given):
            self.warn(blind_spot)
        if detector := make_agent(settings, settings.robot, self.memory).detector:
            agent = {**settings.agent, "detector": _UntilClosed(detector, self.closed)}
            self.settings = replace(settings, agent=agent)
        self.ready.set()

    def expire_episodes(self) -> None:
        """Until it is stopping, end those whose clients have not come back."""
        while not self.stopping.wait(GLANCE):
            self.episodes.expire()

    def take_name(self, address: str) -> str:
        """A name for a client's robot. One that connects again gets the same, and stays held if it was."""
        with self._naming:
            names = (f"{address} ({number})" if number > 1 else address for number in itertools.count(1))
            self._names_in_use.add(name := next(name for name in names if name not in self._names_in_use))
            for other, agent in dict(self.agents).items():
                if other not in self._names_in_use and not agent.paused:
                    del self.agents[other]
            return name

    def holds(self, address: str) -> bool:
        """Whether an operator holds any robot of this host. A new client may be that one, come back."""
        return any(one.paused for name, one in dict(self.agents).items() if name.split()[0] == address)

    def release_name(self, name: str) -> None:
        """Its client has gone."""
        self._names_in_use.discard(name)

    def oversized(self) -> str:
        """Log that a message is over the limit, and return what its sender is told."""
        self.warn(text := f"A message may have {self.max_bytes >> 20} MiB. See --max-message-mb.")
        return text

    def upstream_key(self, presented: str | None) -> str | None:
        """The key for the policy server. A client's key that is not meant for the proxy is passed on."""
        return self.settings.upstream_api_key or (None if self.access.api_key else presented)


@dataclass(eq=False)
class _UntilClosed:
    """A detector that refuses work once the proxy is closed, since its queue keeps the process alive."""

    detector: object
    closed: threading.Event

    def __getattr__(self, name: str) -> Any:
        if self.closed.is_set():
            raise Error("The proxy has stopped.")
        return getattr(self.detector, name)
