"""The program of a worker process. It answers pickled calls from its standard input, and ends when that closes.

It imports only the standard library, as it must guard its pipes before any other code can print. Its arguments
are the caller's `sys.path`.
"""

import os
import pickle
import signal
import sys
from contextlib import suppress


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the caller handles Ctrl-C, and then stops its workers
    sys.path[:] = sys.argv[1:]
    del sys.argv[1:]
    with suppress(EOFError, OSError), os.fdopen(os.dup(0), "rb") as calls, os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # what an environment prints goes to standard error
        while True:
            answers.write(answer(pickle.load(calls)))
            answers.flush()


def answer(call: bytes) -> bytes:
    """The pickled pair of the result and the error, one of which is None."""
    try:
        function, arguments = pickle.loads(call)
        return pickle.dumps((function(*arguments), None))
    except Exception as error:
        return pickle.dumps((None, str(error) or type(error).__name__))


if __name__ == "__main__":
    main()
