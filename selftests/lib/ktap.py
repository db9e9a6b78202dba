# SPDX-License-Identifier: GPL-2.0
"""A small test runner that speaks KTAP.

A test program defines functions called test_*, and ends with ktap.main(). The cases run in the order written, or
only those named on the command line. A case's parameters name the fixtures that it needs:

    @ktap.fixture
    def net():
        with lab.line3() as network:
            yield network

    def test_identity(net):
        assert net["server"].identity.endswith(".anon")
"""

import errno
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NoReturn, TypeVar

KSFT_PASS, KSFT_FAIL, KSFT_SKIP = 0, 1, 4

# How long to wait for something that should happen at once. Only a failure ever takes it all.
PATIENCE = 60.0

T = TypeVar("T")

_fixtures: dict[str, Callable[..., AbstractContextManager[Any]]] = {}
_values: dict[str, Any] = {}
_program_cleanup = ExitStack()
_case_cleanup = ExitStack()


class Skip(Exception):
    """The case cannot run here. The argument says why."""


def skip(reason: str) -> NoReturn:
    raise Skip(reason)


def note(text: object) -> None:
    """Print a diagnostic."""
    for line in str(text).splitlines():
        print("#", line, flush=True)


def fixture(function: Callable[..., Iterator[Any]], name: str = "") -> None:
    """Register a generator that yields once. It starts when first needed, and finishes after the last case."""
    _fixtures[name or function.__name__] = lambda: contextmanager(function)(*_arguments(function))


def defer(function: Callable[..., object], *arguments: Any, **keywords: Any) -> None:
    """Call `function` when the case ends, however it ends. The last deferred is the first called."""
    _case_cleanup.callback(function, *arguments, **keywords)


def use(manager: AbstractContextManager[T]) -> T:
    """Enter a context until the case ends."""
    return _case_cleanup.enter_context(manager)


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = PATIENCE, pause: float = 0.01) -> T:
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s in vain for {what}")
        time.sleep(pause)
        pause = max(pause, min(2 * pause, 0.25))
    return result


def equal(got: object, expected: object) -> None:
    if got != expected:
        raise AssertionError(f"got {got!r:.300}, expected {expected!r:.300}")


@contextmanager
def raises(expected: int | type[BaseException]) -> Iterator[None]:
    """The block must raise this class of exception, or an OSError with this errno."""
    name = errno.errorcode[expected] if isinstance(expected, int) else expected.__name__
    kind = OSError if isinstance(expected, int) else expected
    try:
        yield
    except kind as error:
        if isinstance(expected, int) and getattr(error, "errno", None) != expected:
            raise AssertionError(f"got {error!r}, expected {name}") from error
    else:
        raise AssertionError(f"got no error, expected {name}")


def _arguments(function: Callable[..., object]) -> list[Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    for name in names:
        if name not in _values:
            _values[name] = _program_cleanup.enter_context(_fixtures[name]())
    return [_values[name] for name in names]


def _interrupt(number: int, _frame: object) -> NoReturn:
    if number == signal.SIGALRM:
        raise AssertionError("the case ran out of time")
    sys.exit(KSFT_FAIL)


def _run(number: int, name: str, case: Callable[..., object], timeout: int) -> int:
    started = time.monotonic()
    status, directive = KSFT_PASS, ""
    signal.alarm(timeout)
    try:
        with _case_cleanup:
            case(*_arguments(case))
    except Skip as reason:
        status, directive = KSFT_SKIP, f" # SKIP {reason}"
    except Exception:  # noqa: BLE001
        import traceback

        note(traceback.format_exc())
        status = KSFT_FAIL
    signal.alarm(0)
    if (seconds := time.monotonic() - started) >= 5:
        note(f"{name} took {seconds:.0f} s")
    print(f"{'not ok' if status == KSFT_FAIL else 'ok'} {number} {name}{directive}", flush=True)
    return status


def main(timeout: int = 300) -> NoReturn:
    """Run the program's cases, for at most `timeout` seconds each, and exit."""
    found = vars(sys.modules["__main__"]).items()
    cases = {name.removeprefix("test_"): case for name, case in found if name.startswith("test_") and callable(case)}
    names = [name.removeprefix("test_") for name in sys.argv[1:]] or list(cases)
    if not names or not cases.keys() >= set(names):
        sys.exit(f"Usage: {sys.argv[0]} [CASE...]\nCases: {' '.join(cases)}")

    signal.signal(signal.SIGALRM, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    print(f"KTAP version 1\n1..{len(names)}", flush=True)
    with _program_cleanup:
        results = [_run(number, name, cases[name], timeout) for number, name in enumerate(names, 1)]
    passed, failed, skipped = map(results.count, (KSFT_PASS, KSFT_FAIL, KSFT_SKIP))
    note(f"Totals: pass:{passed} fail:{failed} xfail:0 xpass:0 skip:{skipped} error:0")
    sys.exit(KSFT_FAIL if failed else KSFT_PASS if passed else KSFT_SKIP)
