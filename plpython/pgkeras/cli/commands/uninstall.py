"""`pgkeras uninstall`"""

from argparse import ArgumentParser, Namespace

from pgkeras.cli import installation, options
from pgkeras.cli.target import Target


def configure(parser: ArgumentParser) -> None:
    options.add_pg_config(parser)


def run(arguments: Namespace) -> None:
    target = Target.describe(arguments.pg_config)
    library = installation.installed_library(target)
    if library is None:
        print(f"pgkeras is not installed in {target.extension_directory}")
        return
    installation.require_writable(target)
    worker_python = installation.uninstall(target, library)
    installation.remove_unused_worker(installation.prefix_of(library), worker_python)
    print(f"Removed pgkeras from {target}. DROP EXTENSION pgkeras still works in a database, and keeps its models.")
