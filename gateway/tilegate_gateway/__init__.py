"""ICAP and HTTP in front of a tilegate server. The gateway has no model of its own.

`icap` and `http` find the images in their traffic and hand them to the `gate`. That gets evidence
from the `scorer`, decides under the caller's profile, and has `records` log the decision.
`service` runs them all.
"""
