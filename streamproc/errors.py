"""The error that the command line reports in one line."""


class UserError(ValueError):
    """Something that the user can put right. The message is one sentence or two, and says how."""
