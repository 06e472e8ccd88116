"""The base of states, verdicts and reasons."""

from enum import Enum


class TextEnum(str, Enum):
    """Compares equal to its text, and prints as it."""

    def __str__(self) -> str:
        return str(self.value)


class CodedEnum(TextEnum):
    """Controllers store the codes, so a new member goes last."""

    @property
    def code(self) -> int:
        return list(type(self)).index(self)
