"""The command's exit codes."""

DONE = 0
FAILED = 1
BAD_INPUT = 2
PAUSED = 3
CHANGES = 4
BUSY = 5
DRIFT = 6
INTERRUPTED = 130
