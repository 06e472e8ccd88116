"""The errors that bad input causes. Each message names the cause and, where known, the path."""


class ForgeError(Exception):
    """Base of every error that is the input's fault and not the program's."""


class CloudError(ForgeError, ValueError):
    """A cloud, in a file, a message or an array, cannot be used."""


class ModelError(ForgeError):
    """A model file is missing, damaged or of another kind."""


class PoseError(ForgeError):
    """The sensor's pose is not known for the time or frame that was asked for."""


class SettingsError(ForgeError, ValueError):
    """A setting, or a file of settings, is invalid."""


class FrameError(CloudError):
    """Some of the frames that a die is taught from cannot be used."""

    def __init__(self, problems: dict[int, str]) -> None:
        super().__init__(problems)
        self.problems = problems  # by the frame's index

    def __str__(self) -> str:
        return "; ".join(f"frame {k + 1} (index {k}): {text}" for k, text in self.problems.items())
