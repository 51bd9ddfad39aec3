"""What goes wrong with input: one exception for refusals, one tally for everything counted."""

from collections import Counter
from dataclasses import dataclass, field


class InputError(ValueError):
    """Input that cannot be used. The text names the input, the cause and the remedy.

    `cause` is a short label under which refusals of the same kind are counted.
    """

    def __init__(self, message: str, cause: str = "malformed") -> None:
        super().__init__(message)
        self.cause = cause


@dataclass
class Problems:
    """How often each cause of trouble occurred, and its latest description."""

    counts: Counter[str] = field(default_factory=Counter)
    latest: dict[str, str] = field(default_factory=dict)

    def note(self, cause: str, message: str, count: int = 1) -> None:
        self.counts[cause] += count
        self.latest[cause] = message
