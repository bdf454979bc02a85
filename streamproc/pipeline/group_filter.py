"""The one group to which a user narrows a list, over HTTP or on the command line."""

from streamproc.errors import UserError


def checked_group(name: str | None, is_grouped: bool, option: str = "--group") -> str | None:
    """None stands for all groups. Raises UserError.

    An empty name is refused, so that a script whose variable is unset does not get every tenant's data.
    """
    if name is None:
        return None
    if not is_grouped:
        raise UserError(f"this app has no groups, as it has no --group-by: leave out {option}")
    if not name:
        raise UserError(f"{option} is empty: give a group's name, or leave it out for all groups")
    try:
        name.encode()
    except UnicodeEncodeError:
        raise UserError(f"{option} is not valid text") from None
    return name
