"""What the steps count. Under the supervisor, each process writes these to a shared folder."""

from functools import cache

from prometheus_client import Counter, Histogram

verdicts = cache(Counter("tilegate_verdicts", "Images judged.", ["action", "category"]).labels)
ERRORS = Counter("tilegate_errors", "Images that a step could not judge.", ["reason"])
STAGE_SECONDS = Histogram(
    "tilegate_stage_seconds",
    "Time in one run of a stage, without its queue.",
    ["stage"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
)
