"""What the protocols have in common."""

from typing import Protocol

from groundmem.errors import Error


class Dialogue(Protocol):
    """One connection's side of a protocol."""

    def answer(self, data: bytes | str, deadline: float) -> bytes | None:
        """The reply to a client's message, if it has one. `deadline` is a monotonic time."""

    def refuse(self, message: str) -> bytes | str:
        """An error in the protocol's own form. After text, the connection is closed."""


class RefusalError(Error):
    """The policy server has answered with an error, which the client gets as it came."""

    def __init__(self, reply: bytes | str, message: object) -> None:
        super().__init__(f"The policy server failed: {message}")
        self.reply = reply
