"""The `groundmem` command. Each module here parses, calls and prints; none holds logic."""

import sys
from io import TextIOWrapper
from pkgutil import resolve_name
from typing import Annotated

import typer

from groundmem.errors import Error, without_secrets

_COMMANDS = {
    "demo": "demo:demo",
    "samples": "demo:samples",
    "plan": "plan:plan",
    "track": "track:track",
    "evaluate": "evaluate:evaluate",
    "serve": "serve:serve",
    "calibrate": "calibrate:calibrate",
    "annotate": "annotate:annotate",
    "compare": "study:compare",
    "inspect": "inspect:inspect",
    "mcp": "memory.ask:mcp",
    **{group: f"{group}:app" for group in ("study", "verifier", "distill", "memory")},
}


def application(command: str = "") -> typer.Typer:
    """The command line. Given one command's name, it loads only that one."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_options)
    for name in [command] if command in _COMMANDS else _COMMANDS:
        if isinstance(loaded := resolve_name(f"{__name__}.{_COMMANDS[name]}"), typer.Typer):
            app.add_typer(loaded, name=name)
        else:
            app.command(name)(loaded)
    return app


def __getattr__(name: str) -> typer.Typer:
    """`app` is the whole command line, where Typer's tools look for it."""
    if name != "app":
        raise AttributeError(name)
    return application()


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("groundmem"))
        raise typer.Exit


def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Verified progress and useful recall for robot policies whose weights stay frozen."""


def main() -> None:
    """Run the command line. An error that the user can mend is one line, with no traceback."""
    if isinstance(sys.stdout, TextIOWrapper):  # A name may have letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(application(*sys.argv[1:2])(standalone_mode=False))
    except (Error, OSError) as error:
        sys.exit(without_secrets(f"error: {error}"))
    except typer.Abort:
        sys.exit("error: stopped before the end.")
    except typer.TyperException as error:
        # A bare command has no message, and has printed its help.
        if message := without_secrets(error.format_message()):
            print(f"error: {' '.join(message.split())} See --help.", file=sys.stderr)
        sys.exit(2)
