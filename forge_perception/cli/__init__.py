"""The `forge-perception` command."""

import os
import sys
from importlib import import_module
from pathlib import Path

from forge_perception.cli.options import ERROR, say
from forge_perception.cli.parser import build_parser
from forge_perception.errors import ForgeError


def main(arguments: list[str] | None = None) -> int:
    parser = build_parser()
    options, rest = parser.parse_known_args(arguments)
    if rest and "inputs" in options and not any(word.startswith("-") for word in rest):
        options.inputs = [*options.inputs, *map(Path, rest)]  # argparse stops at the first option
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    # NumPy's matrices here are small, and a pool of its own would only fight torch's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    module, function = options.runs.split(".")
    try:
        return int(getattr(import_module(f"{__name__}.{module}"), function)(options) or 0)
    except (ForgeError, OSError, MemoryError) as error:
        say(f"error: {error or 'out of memory'}", error=True)
        return ERROR
    except KeyboardInterrupt:
        return 130
    except Exception:  # Python's own exit code for this, 1, would read as a failed part
        import traceback

        traceback.print_exc()
        return ERROR
