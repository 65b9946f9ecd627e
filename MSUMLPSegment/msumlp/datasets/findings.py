"""What a dataset check found. The panel imports this."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    case: str  # empty for the dataset as a whole
    text: str
    error: bool = False  # an error stops training; a note does not

    def __str__(self) -> str:
        return f"{self.case}: {self.text}" if self.case else self.text
