"""The one error type that is meant for a user's eyes."""


class KgBartError(Exception):
    """Bad input or a bad set-up. The message names the cause and the cure."""
