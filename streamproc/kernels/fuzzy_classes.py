"""Incremental fuzzy classes: the connected components of "at least lambda-similar", kept one item at a time."""

from streamproc.kernels.arrays import Bools, Int32s
from streamproc.kernels.jit import step

NO_CLASS = -1


@step
def join(classes: Int32s, item: int, similar: Bools) -> None:
    """Add an item that has NO_CLASS: it starts a class, joins one, or merges all that hold a similar member.

    A class is named by one of its members. To delete an item, give its whole class NO_CLASS and join the others again.
    """
    name = NO_CLASS
    for other in range(len(classes)):
        found = classes[other]
        if similar[other] and found != NO_CLASS and found != name:
            if name == NO_CLASS:
                name = found
            else:
                for member in range(len(classes)):
                    classes[member] = name if classes[member] == found else classes[member]
    classes[item] = item if name == NO_CLASS else name
