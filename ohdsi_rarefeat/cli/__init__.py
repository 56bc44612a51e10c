"""The `rarefeat` command: thin commands over the Python API, which each imports only when it runs."""

import atexit
import gc
import io
import sys
import warnings
from typing import Annotated

import typer

from ohdsi_rarefeat import __version__
from ohdsi_rarefeat.cli import concepts, databases, exports, network, plugins, studies, uploads
from ohdsi_rarefeat.core.errors import RarefeatError

# Typer's own tracebacks show local variables, which may be passwords; its rich help takes too long to import.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    studies.demo,
    studies.init,
    concepts.concepts,
    studies.check,
    studies.run,
    studies.sql,
    studies.schema,
    network.package,
    network.merge,
    uploads.upload,
    exports.export,
    exports.score,
    databases.load,
    databases.simulate,
):
    app.command()(command)
app.command(hidden=True)(network.site)
app.command(hidden=True)(uploads.strategus)
app.add_typer(plugins.app, name="plugins")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"rarefeat {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Turn the rare codes of an OMOP database into a few stable, named groups that predict."""


def main() -> None:
    _collect_less()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Windows writes to a pipe in a code page that lacks most letters
    warnings.showwarning = _show_warning
    warnings.filterwarnings("ignore", module="joblib.parallel")  # on the tasks that an error or Ctrl-C cut short
    try:
        app(prog_name="rarefeat")
    except RarefeatError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: the machine ran out of memory. Finished work is kept: run again with a lower --jobs.")
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        sys.exit(
            f"Error: {error.strerror or type(error).__name__}{where}. Check the path, its rights and the free space."
        )


def _collect_less() -> None:
    """Imports make many lasting objects, which Python would search for cycles several times, and again at exit."""
    gc.set_threshold(2000, 10, 1000)
    atexit.register(gc.freeze)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"Warning: {message}", file=sys.stderr)
