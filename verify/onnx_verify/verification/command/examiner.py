"""The command's second process: run the settings, examine the model, and tell the first one."""

import faulthandler
import gc
import os
import pickle
import signal
import sys
from pathlib import Path
from typing import Any

from ...common.findings import WrongCall
from ...common.processes import end_with_parent
from ..user_code.watchdog import Watchdog
from ..verdict.ledger import Agreed, Ledger, Outcome, Topic
from ..verdict.result import Result
from .supervisor import CRASH_LOG, Finished


def main(folder: Path, file: Path, out: Path, *, check: bool) -> None:
    end_with_parent()
    # Imports and exports make millions of objects that stay alive, so look for garbage less often.
    gc.set_threshold(100_000, 20, 10)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the first process hears it too, and decides
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # standard output is for the report alone, whoever prints and whenever
    crash_log = (folder / CRASH_LOG).open("w")
    faulthandler.enable(crash_log)

    def tell(message: object) -> None:
        pipe.write(pickle.dumps(message))
        pipe.flush()

    watchdog = Watchdog(tell=tell, crash_log=crash_log)
    result = Result(title=file.name, ledger=Ledger(tell=tell))
    here, loaded = Path.cwd(), dict[str, Any]()

    def load() -> Outcome:
        print("Loading PyTorch and your settings.", flush=True)
        from .. import routine
        from ..given.settings import Settings
        from .settings_file import read_settings

        loaded.update(settings=Settings(**read_settings(file, watchdog)))
        loaded.update(examine=routine.examine)
        result.title = loaded["settings"].title
        tell(result.title)
        return Agreed()

    try:
        release = None
        if result.ledger.examine(Topic.SETUP, "loading PyTorch and the settings", load):
            examine = loaded["examine"]
            out = out if Path.cwd() == here else here / out  # the settings may have changed it
            release = examine(loaded["settings"], result, watchdog, folder, out, check=check)
    except WrongCall as error:
        tell(WrongCall(str(error)))
    else:
        result.ledger.tell = None
        tell(Finished(result, release))
    gc.freeze()  # or Python would search all those objects several times before it ends


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), check=sys.argv[4] == "check")
