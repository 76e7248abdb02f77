"""The failures of a batch run."""


class BatchError(Exception):
    """The run cannot go on."""


class BrokenLine(Exception):
    """An input line is invalid. It is skipped, and the other lines run."""


class Unanswered(Exception):
    """A line got no final answer. Nothing is recorded, so the next run sends it again."""
