"""One client for OpenAI-compatible servers: llama.cpp, vLLM, Ollama, `transformers serve` and the like."""

import base64
import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from http.client import HTTPException
from typing import Any, Protocol
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from groundmem.errors import Error
from groundmem.frame import Image
from groundmem.images import encode_image

Part = str | bytes | Image
"""Text, the bytes of a JPEG file, or an image."""

_REASONING_OFF = {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "none"}
"""Servers know one switch or the other. The one that is refused more often comes first."""
_ADDRESS = re.compile(r"https?://(\w[\w-]*(\.[\w-]+)*|\[[\da-fA-F:]+\])(:(?P<port>\d+))?(/[!-~]*)?", re.ASCII)
_THINKING = re.compile(r"\A(.*</think>|\s*<think>.*)", re.DOTALL)
_TRANSIENT = {408, 429, 502, 503, 504}
_MAX_BYTES = 16 << 20


class ChatError(Error):
    """A chat model gave no usable reply."""


class NoReplyError(ChatError):
    """The server works, but every reply was empty or cut."""


class _StatusError(ChatError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class ChatModel(Protocol):
    """Whatever answers a prompt with text."""

    def ask(self, parts: Sequence[Part], /) -> str:
        """The whole reply to one message, or a `ChatError`."""


@dataclass(frozen=True)
class Chat:
    """A model on a server, asked with its reasoning off. Threads may share it."""

    url: str
    """Such as http://localhost:8000/v1. With no path, /v1 is added."""
    model: str | None = None
    """By default, the only one that the server lists."""
    max_tokens: int = 400
    temperature: float = 0.0
    timeout: float = 120.0
    """Seconds that each request may wait."""
    retries: int = 3
    backoff: float = 0.5
    """Seconds before the first retry of a failed request. It doubles each time."""
    api_key: str | None = field(default_factory=lambda: os.environ.get("OPENAI_API_KEY"), repr=False)

    def __post_init__(self) -> None:
        if not (address := _ADDRESS.fullmatch(str(self.url))) or int(address["port"] or 0) > 65535:
            raise ChatError(f"A VLM's address is like http://localhost:8000/v1, not {self.url!r}.")
        for name, least in (
            ("max_tokens", 1),
            ("temperature", 0),
            ("timeout", 1e-3),
            ("retries", 0),
            ("backoff", 0),
        ):
            if not (isinstance(value := getattr(self, name), int | float) and least <= value < 1e9):
                raise ChatError(f"A VLM's {name} is a number from {least:g}, not {value!r}.")
        if not re.fullmatch(r"\s*[!-~]*\s*", self.api_key or ""):
            raise ChatError("The API key holds a space or a sign that no key has. Copy it again.")

    def ask(self, parts: Sequence[Part], schema: Mapping[str, Any] | None = None) -> str:
        """The reply to one message, never empty and never cut. `schema` asks for JSON of that shape."""
        body: dict[str, Any] = {
            "model": self._model,
            "messages": [{"role": "user", "content": [_content(part) for part in parts]}],
            "max_tokens": self.max_tokens,
            "temperature": self.temperature,
            **_REASONING_OFF,
        }
        if schema is not None:
            body["response_format"] = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
        for _ in range(self.retries + 1):
            try:
                text, cut = self._complete(body)
            except _StatusError as error:
                if error.status != 400 or body["max_tokens"] == self.max_tokens:
                    raise
                break  # There is no room in the context for a longer reply.
            if text and not cut:
                return text
            # The same request would end the same way.
            body["max_tokens"] = min(body["max_tokens"] * 2, self.max_tokens * 4)
            body["temperature"] = max(self.temperature, 0.7)
        fault = "ran out of tokens" if cut else "replied with nothing"
        raise NoReplyError(
            f"{self._model} {fault}. Turn its reasoning off on the server, or raise max_tokens."
        )

    @cached_property
    def _model(self) -> str:
        if self.model:
            return self.model
        try:
            names = [str(model["id"]) for model in self._persist("models", None)["data"]]
        except (LookupError, TypeError) as cause:
            raise ChatError(f"{self.url} does not list its models. Name the one to use.") from cause
        if len(names) != 1:
            raise ChatError(f"{self.url} serves {len(names)} models: {names[:8]}. Name the one to use.")
        return names[0]

    def _complete(self, body: dict[str, Any]) -> tuple[str, bool]:
        """The text, and whether it was cut. Text in a reasoning field is no answer."""
        try:
            choice = self._persist("chat/completions", body)["choices"][0]
            text = _THINKING.sub("", choice["message"].get("content") or "")
            return text.encode(errors="replace").decode().strip(), choice.get("finish_reason") == "length"
        except (LookupError, TypeError, AttributeError) as cause:
            raise ChatError(f"{self.url} sent no chat completion. Is it OpenAI-compatible?") from cause
        except _StatusError as error:
            switches = [name for name in _REASONING_OFF if name in body]
            if error.status not in (400, 422) or not switches:
                raise
            # A server may refuse a switch without naming it, as vLLM does with a Mistral tokenizer.
            for name in [name for name in switches if name in str(error)] or switches[:1]:
                del body[name]
            return self._complete(body)

    def _persist(self, route: str, body: Mapping[str, Any] | None) -> Any:
        """A 500 is retried only once, since llama.cpp gives it for good when it cannot read images."""
        for attempt in range(self.retries):
            try:
                return self._request(route, body)
            except _StatusError as error:
                if error.status not in _TRANSIENT and (error.status != 500 or attempt):
                    raise
            time.sleep(self.backoff * 2**attempt)
        return self._request(route, body)

    def _request(self, route: str, body: Mapping[str, Any] | None) -> Any:
        root = self.url.rstrip("/").removesuffix("/chat/completions")
        url = f"{root}/{route}" if root.count("/") > 2 else f"{root}/v1/{route}"
        data = None if body is None else json.dumps(body).encode()
        request = Request(url, data, {"Content-Type": "application/json"})
        if self.api_key:
            request.add_unredirected_header("Authorization", f"Bearer {self.api_key.strip()}")
        try:
            with urlopen(request, timeout=self.timeout) as response:
                reply = response.read(_MAX_BYTES)
        except HTTPError as cause:
            with cause:
                said = " ".join(cause.read(300).decode(errors="replace").split())
            raise _StatusError(f"{url} answered {cause.code}: {said!r}", cause.code) from cause
        except (OSError, HTTPException) as cause:
            reason = getattr(cause, "reason", cause)
            raise _StatusError(f"Cannot reach {url}: {reason}. Is the server running?", 503) from cause
        try:
            return json.loads(reply)
        except ValueError as cause:
            raise _StatusError(f"{url} did not answer in JSON, or was cut off.", 502) from cause


def _content(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    jpeg = base64.b64encode(part if isinstance(part, bytes) else encode_image(part)).decode()
    return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{jpeg}"}}
