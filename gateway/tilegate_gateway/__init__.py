"""ICAP and HTTP in front of a tilegate server. The gateway has no model of its own.

`icap` and `http` find the images in their traffic and hand them to the `gate`, which gets a verdict
from the `judge`, applies the operator's choices, and has `records` log it. `service` runs them all.
"""
