"""Triton's model repository, the Python backend of its steps, and the supervisor that runs it."""

LOG_MARK = "tilegate: "
"""Starts the lines of Triton's output that the supervisor passes on to the operator."""

DEFAULT_QUEUE = 64
"""How many requests may wait at a step before the next is refused."""

POLICY_FILE = "policy.toml"
"""Lies beside the bundle in a model repository."""

BACKLOG_VARIABLE = "TILEGATE_BACKLOG_FILE"
"""Names the file that the supervisor provides for `steps.backlog`."""
