"""gRPC clients for a tilegate server."""

from tilegate_client.async_client import AsyncClient
from tilegate_client.channel import Tls
from tilegate_client.client import Client

__all__ = ["AsyncClient", "Client", "Tls"]
