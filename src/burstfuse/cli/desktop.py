"""The commands for working without a terminal: the app, and darktable's plug-in."""

from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Annotated

import typer

from burstfuse.cli import options
from burstfuse.cli.console import muted_decoders, show, tell
from burstfuse.cli.help import examples
from burstfuse.errors import InputError

commands = typer.Typer()
darktable = typer.Typer(help="Add 'merge with burstfuse' to darktable, or remove it.", no_args_is_help=True)

Config = Annotated[
    Path | None, typer.Option("--configdir", metavar="DIR", help="darktable's own folder, if it is not the usual one.")
]


@commands.command(epilog=examples("burstfuse app", "burstfuse app /media/card"))
def app(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="A card or folder to start with.")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, metavar="N", help="Default: a free one.")] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    threads: options.Threads = None,
) -> None:
    """Choose, adjust and export bursts in your browser."""
    import webbrowser

    from burstfuse.app.address import Address

    if folder and not folder.is_dir():
        raise InputError(f"{folder} is not a folder; name the card, or a folder on it.")
    address = Address(port)
    with address.socket, suppress(KeyboardInterrupt):
        show(address.url)
        tell("The app is at that address, for this computer only. Ctrl-C stops it.")
        if not no_browser:  # Some browsers do not return until they are closed.
            Thread(target=webbrowser.open, args=(address.url,), daemon=True).start()

        from burstfuse.app.folders import typed_folder
        from burstfuse.app.server import serve

        with muted_decoders():
            serve(address, folder and typed_folder(str(folder.absolute())))


@darktable.command()
def install(config: Config = None) -> None:
    """Install the plug-in, or bring it up to date."""
    from burstfuse.darktable.setup import install_plugin

    show(f"Wrote {install_plugin(config)}. Restart darktable, and look under 'selected images' in the lighttable.")


@darktable.command()
def remove(config: Config = None) -> None:
    """Remove the plug-in."""
    from burstfuse.darktable.setup import remove_plugin

    script = remove_plugin(config)
    show(f"Removed {script}." if script else "The plug-in is not installed.")


@darktable.command(hidden=True)
def merge(job: Path) -> None:
    """Do a merge that the plug-in has asked for."""
    from burstfuse.darktable.job import run_job

    with muted_decoders():
        run_job(job)


commands.add_typer(darktable, name="darktable")
