"""The one exception that users are meant to see."""


class UserError(Exception):
    """A failure that the user can mend. The message names the cause and the mend, and is shown without a traceback."""
