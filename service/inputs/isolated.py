"""The program of a decoding process. It runs the jobs that its worker pickles to standard input."""

import ctypes
import os
import pickle
import signal
import warnings

from evenhand.core.errors import format_fault
from evenhand.service.inputs.allowance import run_within

NICENESS = 5
"""Lets the workers, which answer the cheap requests, have the cores first."""


def main() -> None:
    # These reach the whole server, whose workers still have requests to finish.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.nice(NICENESS)
    warnings.simplefilter("ignore")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a codec prints is not an answer
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    jobs = os.fdopen(0, "rb")
    while jobs.peek(1):
        try:
            outcome = run_within(*pickle.load(jobs))
        except Exception as error:
            outcome = ChildProcessError(format_fault(error, "a decoding process"))
        if trim:
            trim(0)  # glibc would keep what was freed, outside any allowance
        pickle.dump(outcome, answers)
        answers.flush()
        del outcome


if __name__ == "__main__":
    main()
