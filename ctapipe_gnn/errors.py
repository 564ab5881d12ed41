"""What users are told about their input."""


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""


class MismatchWarning(UserWarning):
    """The work was done, on data that differ from what its result can be trusted for."""
