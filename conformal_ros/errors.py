"""What goes wrong with input: one exception for refusals, one tally for everything counted."""

from collections import Counter


class InputError(ValueError):
    """Input that cannot be used. The text names the input, the cause and the remedy.

    `cause` is a short label under which refusals of the same kind are counted.
    """

    def __init__(self, message: str, cause: str = "malformed") -> None:
        super().__init__(message)
        self.cause = cause


class Problems:
    """How often each cause of trouble occurred, and its latest description."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.latest: dict[str, str] = {}

    def note(self, cause: str, message: str, count: int = 1) -> None:
        self.counts[cause] += count
        self.latest[cause] = message
