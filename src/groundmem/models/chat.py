"""One client for OpenAI-compatible servers: llama.cpp, vLLM, Ollama, hosted models and the like."""

import base64
import json
import os
import re
import ssl
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, Protocol
from urllib.parse import parse_qsl, unquote, urlsplit

from groundmem.errors import Error
from groundmem.frame import Image
from groundmem.images import encode_image

Part = str | bytes | Image
"""Text, the bytes of a JPEG file, or an image."""

_REFUSABLE = {
    "chat_template_kwargs": "chat_template",
    "reasoning_effort": "reasoning.effort",
    "response_format": "response.format|json.schema",
    "max_tokens": "max_completion_tokens",
    "temperature": "temperature",
}
"""The fields that a request can do without, each with a pattern for the errors that refuse it."""
_REFUSED_UNNAMED = list(_REFUSABLE)[:3]
"""A server may refuse these without naming them, as vLLM does a switch with a Mistral tokenizer."""
_REASONING_TOKENS = 8192
"""Added to `max_completion_tokens`, which also counts the reasoning that cannot be turned off."""
_ADDRESS = re.compile(
    r"https?://([^\s/?#]*@)?(\w[\w-]*(\.[\w-]+)*|\[[\da-fA-F:]+\])(:(?P<port>\d+))?([/?][!-?A-~]*)?", re.ASCII
)
_THINKING = re.compile(r"\A(.*</think>|\s*<think>.*)", re.DOTALL)
_TRANSIENT = {408, 429, 502, 503, 504}
_MAX_WAIT = 60
"""The longest Retry-After that is waited for, in seconds."""
_MAX_BYTES = 16 << 20


class ChatError(Error):
    """A chat model gave no usable reply."""


class NoReplyError(ChatError):
    """The server works, but every reply was empty or cut."""


class _StatusError(ChatError):
    def __init__(self, message: str, status: int, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class ChatModel(Protocol):
    """Whatever answers a prompt with text."""

    def ask(self, parts: Sequence[Part], /) -> str:
        """The whole reply to one message, or a `ChatError`."""


@dataclass(frozen=True, repr=False)
class Chat:
    """A model on a server, asked with its reasoning off. Threads may share it."""

    url: str
    """Such as http://localhost:8000/v1. With no path, /v1 is added. It may have a password or a query."""
    model: str | None = None
    """By default, the only one that the server lists."""
    max_tokens: int = 400
    temperature: float = 0.0
    timeout: float = 120.0
    """Seconds that each request may wait."""
    retries: int = 3
    backoff: float = 0.5
    """Seconds before the first retry of a failed request. It doubles each time."""
    api_key: str | None = field(default_factory=lambda: os.environ.get("OPENAI_API_KEY"))

    def __post_init__(self) -> None:
        if not (address := _ADDRESS.fullmatch(str(self.url))) or int(address["port"] or 0) > 65535:
            raise ChatError("A VLM's address has the form http://HOST:PORT/v1 or https://HOST/v1.")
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

    def __repr__(self) -> str:
        return f"Chat({self.address!r}, {self.model!r})"

    @property
    def address(self) -> str:
        """The URL without its password or query, which may be secret."""
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    def ask(self, parts: Sequence[Part], schema: Mapping[str, Any] | None = None) -> str:
        """The reply to one message, never empty and never cut.

        `schema` asks for JSON of that shape. Not every server enforces it, so check the reply.
        """
        body: dict[str, Any] = {
            "model": self.name,
            "messages": [{"role": "user", "content": [_content(part) for part in parts]}],
            "max_tokens": self.max_tokens,
            "temperature": self.temperature,
            # Servers know one of these switches or the other.
            "chat_template_kwargs": {"enable_thinking": False},
            "reasoning_effort": "none",
        }
        if schema is not None:
            body["response_format"] = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
        for _ in range(self.retries + 1):
            try:
                text, cut = self._complete(body, set(self._refused))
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
        raise NoReplyError(f"{self.name} {fault}. Turn its reasoning off on the server, or raise max_tokens.")

    @cached_property
    def _refused(self) -> set[str]:
        """The fields that this server answered only without."""
        return set()

    @cached_property
    def name(self) -> str:
        """The model that is asked: the one given, or else the only one that the server lists."""
        if self.model:
            return self.model
        try:
            names = [str(model["id"]) for model in self._persist("models", None)["data"]]
        except (LookupError, TypeError) as cause:
            raise ChatError(f"{self.address} does not list its models. Name the one to use.") from cause
        if len(names) != 1:
            raise ChatError(f"{self.address} serves {len(names)} models: {names[:8]}. Name the one to use.")
        return names[0]

    def _complete(self, body: Mapping[str, Any], refused: set[str]) -> tuple[str, bool]:
        """The text, and whether it was cut. Text in a reasoning field is no answer."""
        try:
            choice = self._persist("chat/completions", _without(body, refused))["choices"][0]
            text = _THINKING.sub("", choice["message"].get("content") or "")
        except (LookupError, TypeError, AttributeError) as cause:
            raise ChatError(f"{self.address} sent no chat completion. Is it OpenAI-compatible?") from cause
        except _StatusError as error:
            sent = [name for name in _REFUSABLE if name in body and name not in refused]
            suspects = [name for name in sent if re.search(_REFUSABLE[name], str(error), re.IGNORECASE)]
            if error.status in (400, 422):
                suspects += [name for name in sent if name in _REFUSED_UNNAMED]
            if not suspects or error.status not in (400, 422, 500, 501):
                raise
            return self._complete(body, refused | {suspects[0]})
        self._refused.update(refused)
        return text.encode(errors="replace").decode().strip(), choice.get("finish_reason") == "length"

    def _persist(self, route: str, body: Mapping[str, Any] | None) -> Any:
        import tenacity  # On use, like requests, since most programs ask no model.

        def may_pass(state: Any) -> bool:
            error = state.outcome.exception()
            if not isinstance(error, _StatusError) or error.retry_after > _MAX_WAIT:
                return False
            # llama.cpp gives a 500 for good when it cannot read images.
            return error.status in _TRANSIENT or (error.status == 500 and state.attempt_number == 1)

        def wait(state: Any) -> Any:
            return max(tenacity.wait_exponential(self.backoff)(state), state.outcome.exception().retry_after)

        stop = tenacity.stop_after_attempt(self.retries + 1)
        return tenacity.Retrying(stop=stop, wait=wait, retry=may_pass, reraise=True)(
            self._request, route, body
        )

    def _request(self, route: str, body: Mapping[str, Any] | None) -> Any:
        import requests
        import urllib3

        given, root = urlsplit(self.url), self.address.rstrip("/").removesuffix("/chat/completions")
        url = f"{root}/{route}" if root.count("/") > 2 else f"{root}/v1/{route}"
        try:
            with requests.request(
                "GET" if body is None else "POST",
                url,
                params=given.query,
                json=body,
                headers={"Authorization": f"Bearer {self.api_key.strip()}"} if self.api_key else None,
                # Without an `auth`, requests would put a login from ~/.netrc in place of the key.
                auth=requests.utils.get_auth_from_url(self.url) if given.password else lambda sent: sent,
                verify=ssl.get_default_verify_paths().cafile or True,
                timeout=self.timeout,
                stream=True,
            ) as response:
                reply = response.raw.read(_MAX_BYTES, decode_content=True)
        except (OSError, urllib3.exceptions.HTTPError) as error:  # Its traceback would show the query.
            reason = self._redacted(str(_root_cause(error)))
            raise _StatusError(f"Cannot reach {url}: {reason}. Is the server running?", 503) from None
        if not response.ok:
            said = " ".join(self._redacted(reply[:10_000].decode(errors="replace")).split())[:300]
            wait = _seconds(response.headers.get("Retry-After", ""))
            later = f" It asks for a wait of {wait:.0f} s." if wait else ""
            raise _StatusError(
                f"{url} answered {response.status_code}: {said!r}{later}", response.status_code, wait
            )
        try:
            return json.loads(reply)
        except ValueError as cause:
            raise _StatusError(f"{url} did not answer in JSON, or was cut off.", 502) from cause

    def _redacted(self, text: str) -> str:
        """The text without the key, the password or the query, any of which a server may repeat."""
        url = urlsplit(self.url)
        values = [value for _, value in parse_qsl(url.query)]
        for secret in filter(None, [url.query, *values, unquote(url.password or ""), self.api_key]):
            text = re.sub(rf"(?<!\w){re.escape(secret.strip())}(?!\w)", "***", text)
        return text


def _without(body: Mapping[str, Any], refused: set[str]) -> dict[str, Any]:
    """The request without the refused fields, and with what stands in for them."""
    sent = {name: value for name, value in body.items() if name not in refused}
    if "max_tokens" in refused:
        sent["max_completion_tokens"] = body["max_tokens"] + _REASONING_TOKENS
    if "response_format" in refused & body.keys():
        schema = json.dumps(body["response_format"]["json_schema"]["schema"])
        rule = _content(f"Answer only with JSON that fits this schema: {schema}")
        sent["messages"] = [{"role": "user", "content": [rule, *body["messages"][0]["content"]]}]
    return sent


def _seconds(retry_after: str) -> float:
    """The wait that a Retry-After header asks for, as a number or a date. 0 if it is neither."""
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return 0.0


def _root_cause(error: BaseException) -> BaseException:
    """Such as "Connection refused", which requests wraps in three errors of its own."""
    inner = error.__cause__ or error.__context__
    return _root_cause(inner) if inner and not getattr(error, "errno", None) else error


def _content(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    jpeg = base64.b64encode(part if isinstance(part, bytes) else encode_image(part)).decode()
    return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{jpeg}"}}
