"""Failures that a user can act on. The command line shows each as one line."""


class InputError(ValueError):
    """A file, a setting or an argument cannot be used."""


class StateError(RuntimeError):
    """The stored state and the stream or the settings disagree, so that no figure could be trusted."""


class UnavailableError(ConnectionError):
    """Kafka or Redis cannot serve a request now. Workers wait and try again."""
