"""The work that is timed, each with the check of its result."""
