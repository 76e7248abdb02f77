"""What can go wrong, by what it costs."""


class BatchError(Exception):
    """Ends the run."""


class BrokenLine(Exception):
    """Costs one line, until its author mends it."""


class Unanswered(Exception):
    """Leaves one line for the next run."""
