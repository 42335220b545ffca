"""The ``hdfast`` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from hdfast.cli import fit


def main(arguments: Sequence[str] | None = None) -> int:
    from importlib.metadata import version

    parser = argparse.ArgumentParser(
        prog="hdfast", description="Exact Bayesian inference for discrete graphical models."
    )
    parser.add_argument("--version", action="version", version=f"hdfast {version('hdfast')}")
    fit.add_command(parser.add_subparsers(required=True, metavar="COMMAND"))
    options = parser.parse_args(arguments)
    try:
        encoding = sys.stdout.encoding or "utf-8"
        print(
            options.run(options).encode(encoding, "backslashreplace").decode(encoding), flush=True
        )
    except BrokenPipeError:
        # The reader has gone. Without this, Python complains again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, MemoryError) as error:
        print(f"hdfast: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
