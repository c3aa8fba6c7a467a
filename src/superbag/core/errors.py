"""The one exception for mistakes that a user can mend."""


class InputError(ValueError):
    """Bad data, a bad file or a bad setting. The message names the cause."""


class Note(UserWarning):
    """Something that was decided unasked. The commands print it as a plain line."""
