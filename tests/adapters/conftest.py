import signal

# A shell's `&` has its job ignore Ctrl-C, and the commands that the tests stop would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
