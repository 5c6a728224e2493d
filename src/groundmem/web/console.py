"""The operator's console: live agents in a browser, and the same actions for programs."""

import base64
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from concurrent import futures
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any, TypeVar

import cv2
import msgspec
import numpy as np
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route, Router

from groundmem.agent import Agent
from groundmem.errors import Error
from groundmem.frame import Image
from groundmem.images import encode_image
from groundmem.memory.search.wording import OUTCOMES
from groundmem.study.pages import render
from groundmem.web.server import LocalServer

T = TypeVar("T")

_WIDTH = 480
"""Pixels across the widest image that is sent."""
_PATIENCE = 2.0
"""Seconds that a request waits for the control loop, and that a page counts as open after its last one."""


def _pause(agent: Agent, paused: bool, take_over: bool = False) -> None:
    if agent.shadow:
        raise Error("A shadow run changes no action, so it cannot hold the arm.")
    agent.paused = paused
    if take_over:
        agent.take_over()


_OF_THE_ARM = {
    "hold": partial(_pause, paused=True),
    "take-over": partial(_pause, paused=True, take_over=True),
    "go-on": partial(_pause, paused=False),
}
ACTIONS: dict[str, Callable[[Agent], None]] = {
    "done": Agent.confirm,
    "retry": partial(Agent.confirm, achieved=False),
    "take-back": Agent.take_back,
    **_OF_THE_ARM,
    **{name: partial(Agent.label, success=success) for success, name in OUTCOMES.items()},
}


class Console:
    """Serves from the moment it is made until it is closed, to those who have the token in its `url`.

    Args:
        agents: one, or several by the names of their robots. That mapping may change meanwhile.
        host: the address to listen on. A tablet needs one that it can reach, such as 0.0.0.0.
        port: 0 takes a free one.
    """

    def __init__(self, agents: Agent | Mapping[str, Agent], host: str = "127.0.0.1", port: int = 0) -> None:
        self._agents = {agents.robot.name: agents} if isinstance(agents, Agent) else agents
        self._last_look = -_PATIENCE
        routes = [
            Route("/", self._page),
            Route("/panel", self._panel),
            Route("/robots", self._robots),
            Route("/robots/{robot:path}/{action}", self._act, methods=["POST"]),
        ]
        self._server = LocalServer(Router(routes), port, host, "--console-host or --console-port")
        self.url = self._server.url
        threading.Thread(target=self._server.serve_forever, name="groundmem-console", daemon=True).start()

    def is_watched(self) -> bool:
        """Whether a page is open, or a program is asking."""
        return time.monotonic() - self._last_look < _PATIENCE

    def close(self) -> None:
        """Stop serving. An arm that is held stays held."""
        self._server.should_exit = True

    def __enter__(self) -> "Console":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _statuses(self) -> dict[str, dict[str, Any]]:
        self._last_look = time.monotonic()
        return {name: _status(agent) for name, agent in dict(self._agents).items()}

    def _page(self, _: Request) -> Response:
        return HTMLResponse(render("groundmem.web", "console.html", nonce=secrets.token_hex()))

    def _robots(self, _: Request) -> Response:
        return Response(msgspec.json.encode(self._statuses(), enc_hook=float), media_type="application/json")

    def _panel(self, request: Request) -> Response:
        robots = self._statuses()
        name = request.query_params.get("robot") or next(iter(robots), "")
        cameras = {}
        if agent := self._agents.get(name):
            with suppress(Error):
                views = _ask(agent, agent.monitor.view)
                cameras = {camera: (*_shown(one.rgb), marks) for camera, (one, marks) in views.items()}
        page = render("groundmem.web", "panel.html", robots=robots, name=name, cameras=cameras)
        return HTMLResponse(page.encode(errors="replace"))

    def _act(self, request: Request) -> Response:
        name, action = request.path_params["robot"], request.path_params["action"]
        if (agent := self._agents.get(name)) is None or action not in ACTIONS:
            known = f"The robots are {list(self._agents)}, and the actions {', '.join(ACTIONS)}."
            return JSONResponse({"error": known}, HTTPStatus.NOT_FOUND)

        def act() -> None:
            # A word on one step must not land on the next, which its sender has not seen.
            for field, now in (("episode", agent.episode_id), ("pointer", str(agent.pointer))):
                if request.query_params.get(field, now) != now:
                    raise Error(f"The {field} has changed meanwhile, so nothing was done.")
            ACTIONS[action](agent)

        try:
            if action in _OF_THE_ARM:  # These need no image, so they wait for no step.
                with agent.lock:
                    act()
            else:
                _ask(agent, act)
        except Error as error:
            return JSONResponse({"error": str(error)}, HTTPStatus.CONFLICT)
        return self._robots(request)


def _ask(agent: Agent, job: Callable[[], T]) -> T:
    futures.wait([answer := agent.monitor.submit(job)], _PATIENCE)
    if answer.cancel():
        raise Error("The control loop is not running, so nothing was done.")
    return answer.result()


def _status(agent: Agent) -> dict[str, Any]:
    with agent.lock:
        plan = agent.plan
        states = {
            "taken over": agent.paused and agent.taken_over,
            "paused": agent.paused,
            "ended": agent.finished,
            "done": agent.done,
            "stuck": agent.stuck,
            "verifying": agent.verifying,
            "planning": agent.planning,
            "running": plan is not None,
            "waiting": True,
        }
        names = "pointer", "holding", "shadow", "finished", "success", "events", "faults"
        return {
            "state": next(state for state, holds in states.items() if holds),
            "episode": agent.episode_id,
            "instruction": plan and plan.task,
            "plan": plan.texts if plan else [],
            **{name: getattr(agent, name) for name in names},
        }


def _shown(image: Image) -> tuple[str, float]:
    """A small JPEG as a data URL, and its width over its height."""
    scale = min(1, _WIDTH / image.shape[1])
    small = np.asarray(cv2.resize(image, None, fx=scale, fy=scale), np.uint8)
    jpeg = base64.b64encode(encode_image(small)).decode()
    return f"data:image/jpeg;base64,{jpeg}", image.shape[1] / len(image)
