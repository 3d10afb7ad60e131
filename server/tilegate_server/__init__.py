"""The Python backend of the five steps, and the supervisor that runs Triton."""

LOG_MARK = "tilegate: "
"""Starts the lines of Triton's output that the supervisor passes on to the operator."""
