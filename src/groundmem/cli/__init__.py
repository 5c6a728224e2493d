"""The `groundmem` command. Each module here parses, calls and prints; none holds logic."""

import sys
from importlib.metadata import version
from io import TextIOWrapper
from typing import Annotated

import typer

from groundmem.cli import distill, memory, study, verifier
from groundmem.cli.annotate import annotate
from groundmem.cli.calibrate import calibrate
from groundmem.cli.demo import demo, samples
from groundmem.cli.evaluate import evaluate
from groundmem.cli.inspect import inspect
from groundmem.cli.memory.ask import mcp
from groundmem.cli.plan import plan
from groundmem.cli.serve import serve
from groundmem.cli.study import compare
from groundmem.cli.track import track
from groundmem.errors import Error, without_secrets

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(demo)
app.command()(samples)
app.command()(plan)
app.command()(track)
app.command()(evaluate)
app.command()(serve)
app.command()(calibrate)
app.command()(annotate)
app.command()(compare)
app.command()(inspect)
app.command()(mcp)
app.add_typer(study.app, name="study")
app.add_typer(verifier.app, name="verifier")
app.add_typer(distill.app, name="distill")
app.add_typer(memory.app, name="memory")


def _print_version(asked: bool) -> None:
    if asked:
        print(version("groundmem"))
        raise typer.Exit


@app.callback()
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
        sys.exit(app(standalone_mode=False))
    except (Error, OSError) as error:
        sys.exit(without_secrets(f"error: {error}"))
    except typer.Abort:
        sys.exit("error: stopped before the end.")
    except typer.TyperException as error:
        # A bare command has no message, and has printed its help.
        if message := without_secrets(error.format_message()):
            print(f"error: {' '.join(message.split())} See --help.", file=sys.stderr)
        sys.exit(2)
