import functools
import signal

import typer.main
import typer.testing

# A shell's `&` has its job ignore Ctrl-C, and the commands that the tests stop would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Typer's runner would build the commands anew for each of a thousand calls.
typer.testing._get_command = functools.cache(typer.main.get_command)
