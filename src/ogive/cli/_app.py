"""The list of commands, and how their failures reach the user."""

import atexit
import gc
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from ogive import __version__
from ogive.cli._backtest import backtest
from ogive.cli._demo import demo
from ogive.cli._evaluate import evaluate
from ogive.cli._fit import fit
from ogive.cli._forecast import forecast
from ogive.cli._pool import pool
from ogive.cli._predict import predict
from ogive.cli._pricing import tariff, total
from ogive.cli._reproduce import reproduce
from ogive.cli._terminal import note

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (demo, fit, predict, evaluate, tariff, total, forecast, pool, backtest, reproduce):
    app.command()(command)

# Typer does not export Click's UsageError.
_UsageError: Any = typer.BadParameter.__base__


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"ogive {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _ogive(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Predict the whole distribution of an outcome: from a table, a series or other forecasts."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0, or 1 for bad input, 2 for bad usage, 130 if stopped."""
    if arguments is None:
        arguments = sys.argv[1:]
        _own_the_process()
    try:
        return app(list(arguments) or ["--help"], prog_name="ogive", standalone_mode=False) or 0
    except _UsageError as error:
        usage = error.ctx.command_path if error.ctx else "ogive"
        return _fail(f"{error.format_message()} See '{usage} --help'.", status=2)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        return _fail("There is not enough memory for this job.")
    except ValueError as error:
        return _fail(str(error))
    except SystemError as error:  # How Numba reports Ctrl-C in the middle of a kernel.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if not isinstance(cause, KeyboardInterrupt):
            raise
        return 130
    except RuntimeError as error:
        from ogive.solvers import ConvergenceError

        if not isinstance(error, ConvergenceError):
            raise
        return _fail(str(error))


def _own_the_process() -> None:
    # A job that is killed removes its scratch files, as one stopped by Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.showwarning = lambda message, *source, **more: note(f"warning: {message}")
    # Searching the libraries' objects for garbage, as they load and at exit, slows a small job.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _fail(message: str, status: int = 1) -> int:
    note(f"error: {' '.join(message.splitlines())}")
    return status
