"""The `wa-eval` command. Each command imports what it needs when it runs, so that help is instant."""

import gc
import signal
import sys
import traceback

from worldatlas_eval.cli.commands import app
from worldatlas_eval.core.errors import WaEvalError

# A command makes a million small objects and next to no cycles. At Python's 700, it keeps looking for them.
OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # Slurm and systemd stop a job with SIGTERM. Unwinding ends the workers and removes drafts.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="wa-eval")
    except WaEvalError as error:
        from worldatlas_eval.cli.screen import tell

        tell(f"Error: {error}", style="red")
        sys.exit(2)
    except Exception:
        traceback.print_exc()
        sys.exit(2)  # Python's own 1 would say that the run had finished
    finally:
        gc.freeze()  # or Python searches every object several times as it ends
