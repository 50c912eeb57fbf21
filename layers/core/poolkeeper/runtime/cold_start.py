"""Pauses the garbage collector while a handler imports what it needs. The handler imports this module first.

Imports make hundreds of thousands of objects that live as long as the function does, so each collection among them
takes time and frees next to nothing.
"""

import gc

gc.disable()


def imports_are_done() -> None:
    gc.freeze()
    gc.enable()
