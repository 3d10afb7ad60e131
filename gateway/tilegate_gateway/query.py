"""The query of a service's URL, over ICAP or HTTP."""

from urllib.parse import parse_qsl

from tilegate.contract import PROFILE
from tilegate.errors import InputError


def parse_profile(query: str) -> str | None:
    """The profile that a URL's query names. Any other parameter is an error."""
    parameters = parse_qsl(query, keep_blank_values=True)
    if unknown := [name for name, _ in parameters if name != PROFILE]:
        message = f"unknown query parameter {unknown[0][:100]!r}; the only one is {PROFILE!r}"
        raise InputError(message, "unknown_parameter")
    if len(parameters) > 1:
        raise InputError("the query names more than one profile", "unknown_profile")
    return parameters[0][1] if parameters else None
