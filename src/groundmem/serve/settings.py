"""What every connection of a proxy is set up with."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from groundmem.errors import Error
from groundmem.plans.plan import Plan, repeated
from groundmem.robot import Robot
from groundmem.robot.target import TargetLike

if TYPE_CHECKING:
    from groundmem.curate.calibration.live import Recordings


class _Protocol(NamedTuple):
    """The schemes of a protocol's servers, its transport's module and its `Dialogue`. Both load on use."""

    schemes: tuple[str, ...]
    transport: str
    dialogue: str


PROTOCOLS = {
    "openpi": _Protocol(("ws", "wss"), "websocket", "openpi:OpenPI"),
    "vla-eval": _Protocol(("ws", "wss"), "websocket", "vla_eval:VlaEval"),
    "groot": _Protocol(("tcp",), "zeromq", "groot:Groot"),
    "robomme-http": _Protocol(("http", "https"), "http", "openpi:OpenPI"),
}
"""Those that the proxy speaks. A new one is a file in `protocols/` and a line here."""


@dataclass(frozen=True)
class Settings:
    """Where the policy server is, and how each client's episodes are followed."""

    upstream: str
    """The policy server's address."""
    robot: Robot
    instruction: str | Plan | None = None
    """Followed in place of the one that the client sends."""
    targets: Mapping[str, TargetLike] = field(default_factory=dict)
    times: int = 1
    shadow: bool = False
    agent: Mapping[str, Any] = field(default_factory=dict)
    """Further keywords for each episode's `Agent`."""
    protocol: str = "auto"
    """One of `PROTOCOLS`. By default the upstream's scheme tells, and then who speaks first."""
    deadline: float | None = None
    """Seconds from a request's arrival, after which the client gets the hold action."""
    pause: float = 1.0
    """Seconds of silence, beyond the client's habit, after which an arm that was moved has been reset."""
    reconnect: float = 5.0
    """Seconds for which an upstream that is down is tried again."""
    upstream_api_key: str | None = field(default=None, repr=False)
    rejoin: float = 30.0
    """Seconds for which an unfinished episode waits for its client to come back."""
    allow_kill: bool = False
    """A client may stop the policy server, where the protocol has a request for that."""
    recordings: "Recordings | None" = None
    """Those that `robot` was calibrated from. It is then fitted to each client's keys."""

    def __post_init__(self) -> None:
        if self.protocol != "auto" and self.protocol not in PROTOCOLS:
            raise Error(f"The protocol is auto or one of {', '.join(PROTOCOLS)}, not {self.protocol!r}.")
        if not (self.server_name and self.protocols):
            entries = [entry for name, entry in PROTOCOLS.items() if self.protocol in ("auto", name)]
            forms = dict.fromkeys(f"{entry.schemes[0]}://HOST:PORT" for entry in entries)
            raise Error(f"The policy server's address has the form {' or '.join(forms)}.")
        repeated([], self.times)
        if self.deadline is not None and not 0 < self.deadline < inf:
            raise Error(f"The deadline is a number of seconds above 0, not {self.deadline}.")
        if not (self.pause >= 0 and self.reconnect >= 0 and self.rejoin >= 0):
            raise Error("pause, reconnect and rejoin are numbers of seconds from 0 up.")
        if self.deadline is not None and self.shadow:
            raise Error("A shadow run changes no reply, so it cannot keep a deadline. Drop one of the two.")
        if self.deadline is not None and self.agent.get("wait"):
            raise Error("A reply that waits for a verdict cannot keep a deadline. Drop one of the two.")
        if (steering := self.agent.get("steering")) and self.deadline and not steering.deadline:
            steering = replace(steering, deadline=self.deadline)
            object.__setattr__(self, "agent", {**self.agent, "steering": steering})

    @property
    def server_name(self) -> str | None:
        """The upstream's address without its password or query, which may be secret. None if it is none."""
        try:
            address = urlsplit(self.upstream)
            if not address.hostname or address.port == 0:
                return None
        except ValueError:
            return None
        return f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}"

    @property
    def protocols(self) -> list[str]:
        """Those that the policy server may speak."""
        scheme = self.upstream.partition("://")[0].lower()
        fitting = [name for name, entry in PROTOCOLS.items() if scheme in entry.schemes]
        return [name for name in fitting if self.protocol in ("auto", name)]
