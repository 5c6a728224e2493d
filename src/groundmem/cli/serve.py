"""`groundmem serve`: the progress loop as a proxy for a policy server."""

import signal
import sys
import threading
from contextlib import redirect_stdout, suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from msgspec.structs import replace

import groundmem as gm
from groundmem.cli.options import Json, ModelFlags, with_flags
from groundmem.errors import Error
from groundmem.robot import load_robot, presets
from groundmem.serve import Proxy, Settings, log
from groundmem.serve.settings import PROTOCOLS

if TYPE_CHECKING:
    from groundmem.curate.calibration.live import Recordings


def _option(panel: str, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


@with_flags
def serve(
    upstream: Annotated[str, typer.Option(help="The policy server, as ws://, tcp:// or http://HOST:PORT.")],
    flags: ModelFlags,
    robot: Annotated[
        str | None,
        typer.Option(
            help=f"A profile's file, or one of {', '.join(presets())}. By default --examples is calibrated."
        ),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Where clients connect.")] = 8001,
    memory: Annotated[str | None, typer.Option(help="A store's file or postgresql:// URL.")] = None,
    times: Annotated[int, typer.Option(help="How often to do the instruction.")] = 1,
    mode: Annotated[
        Literal["subgoal", "sentence", "repeat"] | None,
        typer.Option(help="Tell the policy its subgoal, or a whole sentence, or leave its prompt alone."),
    ] = None,
    shadow: Annotated[bool, typer.Option("--shadow", help="Log verdicts and change nothing.")] = False,
    encoder: Annotated[
        str | None, _option("Learning", "A DINOv2 to key episodes by their first image.")
    ] = None,
    vlm: Annotated[str | None, _option("Learning", "An OpenAI-compatible server that writes recaps.")] = None,
    vlm_model: Annotated[str | None, _option("Learning", "Its model, if it serves several.")] = None,
    lessons_key: Annotated[
        str | None, _option("Learning", "The key under which the policy is sent PAST_LESSONS.")
    ] = None,
    corrections: Annotated[
        bool, _option("Learning", "Shift the actions by what worked before.", "--corrections")
    ] = False,
    steer: Annotated[
        bool,
        _option("Learning", "Ask for several chunks, and run the one that experience favours.", "--steer"),
    ] = False,
    samples: Annotated[int | None, _option("Learning", "For steering: how many chunks.", min=2)] = None,
    stateless: Annotated[
        bool, _option("Learning", "For steering: the policy keeps nothing between calls.", "--stateless")
    ] = False,
    checkpoint: Annotated[str | None, _option("Learning", "Names the policy's weights.")] = None,
    calibration: Annotated[str | None, _option("Learning", "For corrections: names the calibration.")] = None,
    deadline: Annotated[
        float | None, _option("Timing", "Seconds after which the client gets the hold action.")
    ] = None,
    wait: Annotated[
        bool, _option("Timing", "For a simulator: reply once a verdict is in, and send no hold.", "--wait")
    ] = False,
    stride: Annotated[
        int | None,
        _option("Timing", "Steps that the client runs between calls, if not the profile's.", min=1),
    ] = None,
    pause: Annotated[
        float, _option("Timing", "Seconds of silence after which a moved arm has been reset.")
    ] = 1.0,
    reconnect: Annotated[float, _option("Timing", "Seconds to keep trying a server that is down.")] = 5.0,
    rejoin: Annotated[
        float, _option("Timing", "Seconds that an unfinished episode waits for its client to come back.")
    ] = 30.0,
    host: Annotated[str, _option("Service", "Any but loopback needs --api-key or --no-auth.")] = "127.0.0.1",
    console_host: Annotated[
        str, _option("Service", "Where the console listens. For a tablet, give 0.0.0.0.")
    ] = "127.0.0.1",
    console_port: Annotated[int, _option("Service", "By default, a free one.", min=0, max=65535)] = 0,
    api_key: Annotated[
        str | None, _option("Service", "The key that clients must send.", envvar="GROUNDMEM_API_KEY")
    ] = None,
    no_auth: Annotated[bool, _option("Service", "Let in anyone who reaches --host.", "--no-auth")] = False,
    upstream_api_key: Annotated[
        str | None, _option("Service", "The policy server's key.", envvar="GROUNDMEM_UPSTREAM_API_KEY")
    ] = None,
    protocol: Annotated[
        str, _option("Service", f"One of {', '.join(PROTOCOLS)}. By default it is told from --upstream.")
    ] = "auto",
    allow_kill: Annotated[
        bool, _option("Service", "Pass on GR00T's request to stop the policy server.", "--allow-kill")
    ] = False,
    max_message_mb: Annotated[int, _option("Service", "The largest message, in MiB.", min=1)] = 512,
    verbose: Annotated[bool, _option("Service", "Log every request's timings.", "--verbose")] = False,
    as_json: Json = False,
) -> None:
    """Stand between a robot's client and its policy server, and keep count."""
    if len({corrections, checkpoint is not None and (corrections or not steer), calibration is not None}) > 1:
        raise Error("--corrections, --checkpoint and --calibration go together. Give all three, or none.")
    if memory is None and (corrections or steer or encoder or vlm or lessons_key):
        raise Error("Lessons, corrections and steering are kept in a store. Add --memory.")
    if robot is None and flags.examples is None:
        raise Error("Give the robot's profile with --robot, or demonstrations to calibrate with --examples.")
    recordings = None if robot else _calibrated(flags.examples, stride is not None)
    profile = recordings.robot if recordings else load_robot(str(robot))
    prompt = replace(profile.prompt, mode=mode or profile.prompt.mode)
    scheme = PROTOCOLS.get(protocol, PROTOCOLS["openpi"]).schemes[0]
    settings = Settings(
        upstream if "://" in upstream else f"{scheme}://{upstream}",
        replace(profile, prompt=prompt, stride=stride or profile.stride),
        instruction=flags.goal(),
        targets=flags.targets(),
        times=times,
        shadow=shadow or bool(recordings and profile.action is None),
        agent={
            "examples": flags.examples,
            "wait": wait,
            "verify": flags.verifiers(),
            "planner": flags.llm_planner(),
            "lessons": _lessons(encoder, vlm, vlm_model, lessons_key),
            "corrections": gm.Corrections(checkpoint or "", calibration or "") if corrections else None,
            "steering": gm.Steering(
                samples or gm.Steering.samples, checkpoint or gm.Steering.checkpoint, stateless=stateless
            )
            if steer
            else None,
        },
        protocol=protocol,
        deadline=deadline,
        pause=pause,
        reconnect=reconnect,
        upstream_api_key=upstream_api_key,
        rejoin=rejoin,
        allow_kill=allow_kill,
        recordings=recordings,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # It ends the loading of the models.
    with log.writing(as_json=as_json, verbose=verbose), suppress(KeyboardInterrupt):
        proxy = Proxy(
            settings,
            memory,
            host=host,
            port=port,
            api_key=api_key,
            no_auth=no_auth,
            max_message_mb=max_message_mb,
        )
        _run(proxy, console_host, console_port)


def _calibrated(examples: Any, has_stride: bool) -> "Recordings":
    """Calibrate the demonstrations, and print what was decided."""
    from groundmem.cli.calibrate import print_findings
    from groundmem.curate.calibration import calibrate, live

    with redirect_stdout(sys.stderr):
        print_findings(calibration := calibrate(examples))
        calibration.require_certain()
        if calibration.robot.action is None:
            print("\nThe hold is not known, so this is a shadow run.")
    return live.Recordings(calibration, has_stride)


def _run(proxy: Proxy, host: str, port: int) -> None:
    """Offer the console, and serve until a signal comes."""
    stop = threading.Event()
    with proxy:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        from groundmem.web.console import Console

        with Console(proxy.service.agents, host, port) as console:
            proxy.service.is_watched = console.is_watched
            log.note("console", url=console.url)
            while not stop.wait(0.5):  # Python runs a handler only when this thread wakes.
                pass


def _lessons(encoder: str | None, vlm: str | None, model: str | None, key: str | None) -> "gm.Lessons | None":
    if model and not vlm:
        raise Error("--vlm-model names a model on the server that --vlm gives. Add --vlm.")
    if not (encoder or vlm or key):
        return None
    return gm.Lessons(
        vlm=gm.Chat(vlm, model) if vlm else None, encoder=gm.Dinov2(encoder) if encoder else None, key=key
    )
