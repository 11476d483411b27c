"""The `gprjax` command. Each subcommand is a module here with `add_arguments(parser)` and `run(args)`.

A module's docstring is its help. It imports its heavy parts inside `run`, so that help comes at once.
"""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import gprjax
from gprjax.core.errors import GprjaxError
from gprjax.core.progress import progress as progress

COMMANDS = {
    "fit": "fit an isotherm to batch data",
    "regress": "fit a general Gaussian process to a table",
    "predict": "evaluate a model, with error bars, at the rows of a table",
    "export": "write an isotherm into a CADET file",
    "check": "say where an isotherm is negative, falling, or loaded without its component",
    "simulate": "run the column in a CADET file",
    "estimate": "fit parameters or an isotherm to chromatograms",
    "design": "choose the operation and the cuts that meet a purity in spite of the model's uncertainty",
}


def say(text: object) -> None:
    """Print a summary or a note on standard error, which keeps standard output for data."""
    print(text, file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv` (by default the process's own), and return the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    args = _parser(words[0] if words else "").parse_args(words or ["--help"])
    if argv is None:  # a caller in Python keeps its own settings
        _prepare_process()
    log, handler = logging.getLogger("gprjax"), logging.StreamHandler(sys.stderr)
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        status = args.run(args) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (GprjaxError, OSError) as error:
        say(f"gprjax {args.command}: error: {error}")
        return 1
    except KeyboardInterrupt:
        say(f"gprjax {args.command}: interrupted")
        return 130
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _prepare_process() -> None:
    from gprjax.core.cache import start_cache
    from gprjax.core.compiler import start_xla

    start_cache()
    start_xla()
    # Importing and tracing make many objects and little garbage; looking for it would take a fifth of a command.
    gc.freeze()
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # tables are UTF-8 whatever the locale, as in a file
        sys.stdout.reconfigure(encoding="utf-8")


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gprjax",
        description="Gaussian-process binding models for chromatography, with error bars.",
        epilog='"gprjax COMMAND --help" describes one command.',
    )
    parser.add_argument("--version", action="version", version=f"gprjax {gprjax.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, formatter_class=argparse.RawDescriptionHelpFormatter)
        if name == chosen:
            module = import_module(f"gprjax.cli.{name}")
            command.description = module.__doc__
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
