"""Errors whose message is meant for the user: the cause and the remedy, in a line or two."""


class SegtoolError(ValueError):
    """An input that cannot be segmented as asked."""


class UsageError(SegtoolError):
    """A wrong call or config, found before any work."""


class NoLabels(SegtoolError):
    """A partner that lies elsewhere than its image."""
