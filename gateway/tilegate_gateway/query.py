"""The query of a service's URL, over ICAP or HTTP."""

from urllib.parse import parse_qsl

from tilegate.contract import PROFILE
from tilegate.errors import InputError


def parse_query(query: str, *names: str) -> dict[str, str]:
    """The parameters of a URL's query. Any that is not among `names` is an error."""
    parameters: dict[str, str] = {}
    for name, value in parse_qsl(query, keep_blank_values=True):
        if name not in names:
            known = " and ".join(map(repr, names))
            message = f"unknown query parameter {name[:100]!r}; this service takes {known}"
            raise InputError(message, "unknown_parameter")
        if name in parameters:
            reason = "unknown_profile" if name == PROFILE else "bad_parameter"
            raise InputError(f"the query names more than one {name}", reason)
        parameters[name] = value
    return parameters


def parse_switch(parameters: dict[str, str], name: str) -> bool:
    value = parameters.get(name, "false")
    if value not in ("true", "false"):
        raise InputError(f"the query's {name} must be true or false", "bad_parameter")
    return value == "true"
