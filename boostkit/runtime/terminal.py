"""Messages for interactive sessions."""

import sys

_is_notice_pending = True


def is_interactive() -> bool:
    """Return whether standard error is a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def announce_compilation() -> None:
    """Explain the delay, once per process."""
    if _is_notice_pending and is_interactive():
        silence_compilation_notice()
        print(
            "boostkit: compiling kernels for this machine, which takes about 15 s for a first fit. "
            "`python -m boostkit.precompile` compiles and caches all of them ahead of time.",
            file=sys.stderr,
            flush=True,
        )


def silence_compilation_notice() -> None:
    global _is_notice_pending
    _is_notice_pending = False
