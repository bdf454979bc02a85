"""The error that the command line reports in one line, and the one for a library that has changed."""

import inspect


class UserError(ValueError):
    """Something that the user can put right. The message is one sentence or two, and says how."""


def require_attributes(owner: object, *names: str) -> None:
    """Raise ImportError unless a library's class or module has these attributes, or its function uses them."""
    for name in names:
        if not (name in owner.__code__.co_names if inspect.isfunction(owner) else hasattr(owner, name)):
            title = getattr(owner, "__qualname__", owner)
            raise ImportError(f"{title} no longer has {name}, which streamproc needs: install the pinned version")
