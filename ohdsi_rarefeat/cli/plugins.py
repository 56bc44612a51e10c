"""`rarefeat plugins`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ohdsi_rarefeat.core.systems import shell_word

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def plugins(context: typer.Context) -> None:
    """List the installed selectors, aggregators, models and evaluations."""
    if context.invoked_subcommand:
        return
    from textwrap import fill

    from ohdsi_rarefeat.core.libraries import install_command, missing
    from ohdsi_rarefeat.plugin.registry import KINDS, installed

    registry = installed()
    entries = {*registry.evaluations.values(), *registry.entries.values()}
    for entry in sorted(entries, key=lambda entry: (list(KINDS).index(entry.kind), entry.name)):
        parameters = ", ".join(f"{name}={value!r}" for name, value in entry.parameters.items())
        print(f"{entry.name}  ({entry.kind}, {entry.origin})")
        for text in filter(None, (entry.description, parameters)):
            print(fill(text, 100, initial_indent="    ", subsequent_indent="    "))
        if absent := missing(entry.cls.needs):
            print(f"    Needs {' and '.join(absent)}. Install with: {install_command(absent)}")
    for origin, why in registry.failures.items():
        print(f"Warning: the plugin {origin} failed to load ({why}). Mend or uninstall it.", file=sys.stderr)


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The new selector's name.")],
    folder: Annotated[Path, typer.Option(metavar="DIR", help="Where to put the plugin's folder.")] = Path(),
) -> None:
    """Start a selector plugin from the template."""
    from ohdsi_rarefeat.plugin.scaffold import new_plugin

    path = new_plugin(name, folder)
    print(f"Wrote {path}. Install it with: pip install -e {shell_word(path)}")
