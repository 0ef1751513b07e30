"""Errors that end a command with a message instead of a traceback."""


class CommandError(Exception):
    """The work failed. The message names the cause and the fix."""

    exit_code = 1


class UsageError(CommandError):
    """The arguments or the configuration are wrong."""

    exit_code = 2
