"""The base class of errors with a user-facing message."""


class DeskmateError(Exception):
    """An expected failure. Its message tells the user, or the model, what happened and what to do next."""
