"""The `streamproc` command. Command NAME is the function NAME in the module of that name."""

import gc
import importlib
import os
import sys
from importlib.metadata import version
from io import TextIOWrapper
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup, TyperOption

from streamproc.errors import UserError

# The summaries stand here so that `streamproc --help` imports no command, as most of them load numba.
COMMANDS = {
    "demo": "Run Kafka, a worker and a made-up stream, until Ctrl-C.",
    "broker": "Run one local Apache Kafka node, until Ctrl-C.",
    "worker": "Cluster a topic of points, and keep every point's label current.",
    "send": "Send a file's rows to Kafka as points.",
    "labels": "Print every live point's current label, as CSV.",
    "status": "Show the themes, clusters, lag, rejects and dropped input.",
    "groups": "Print each group's points, clusters, outliers and advice, as CSV.",
    "counts": "Print how many points each cluster had in each period, as CSV.",
    "history": "Print the clusters' events as CSV, the newest first.",
    "members": "Print a cluster's newest members, as CSV.",
    "name": "Give a cluster or a theme a name.",
    "merge": "Make one cluster of several.",
    "split": "Cut a cluster in two.",
    "assign": "Put points in a cluster, or in a new one.",
    "corrections": "List the merges, splits and assignments in force, or undo one.",
    "preview": "Show what other options would do to the clusters and labels.",
    "export": "Save a copy of an app's model, for Python or a new app.",
    "cluster": "Cluster a file, with no broker.",
    "topics": "Print the topics, settings and ACLs to create beforehand.",
    "reset": "Delete an app's state, labels and other output.",
}

_STYLE: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None, "pretty_exceptions_enable": False}


class _Commands(TyperGroup):
    """Imports only the command that runs, and gives each of its options a STREAMPROC_* variable."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        if cmd_name == "worker":
            # numpy reads this on import. BLAS's threads spin between products, on cores that the worker's own need.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        gc.disable()  # importing numba makes countless objects and no garbage
        module = importlib.import_module(f"streamproc.cli.{cmd_name}")
        gc.freeze()
        gc.enable()
        single = typer.Typer(**_STYLE)
        single.command(cmd_name)(getattr(module, cmd_name))
        command = typer.main.get_command(single)
        for option in command.params:
            if isinstance(option, TyperOption):
                option.envvar = "STREAMPROC_" + max(option.opts, key=len).lstrip("-").replace("-", "_").upper()
                option.show_envvar = False
        return command


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"streamproc {version('streamproc')}")
        raise typer.Exit


app = typer.Typer(
    cls=_Commands, no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]}, **_STYLE
)


@app.callback()
def _streamproc(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    """Cluster an endless stream of points on Kafka, with no k and no radius.

    Every option is also a variable: --http-port is STREAMPROC_HTTP_PORT.
    """


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # ids are UTF-8, whatever the locale
    try:
        app(prog_name="streamproc")
    except (UserError, OSError) as error:
        _fail(f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error))
    except Exception as error:
        # Imported late, so that commands without Kafka do not pay for it.
        from confluent_kafka import KafkaError, KafkaException

        if not (isinstance(error, KafkaException) and isinstance(error.args[0], KafkaError)):
            raise
        _fail(f"Kafka answered: {error.args[0].str()}")


def _fail(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(1)
