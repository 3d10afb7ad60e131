"""The ICAP port: its connections, its two services and their options."""

import asyncio
import hashlib
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

from tilegate.contract import PROFILE
from tilegate.errors import InputError
from tilegate.imaging import SNIFF_BYTES
from tilegate_gateway.gate import Gate
from tilegate_gateway.icap.exchange import Connection, Exchange
from tilegate_gateway.icap.heads import Fields, IcapError
from tilegate_gateway.icap.inspection import Inspection
from tilegate_gateway.icap.known_files import KnownFiles
from tilegate_gateway.icap.parser import Request
from tilegate_gateway.icap.replacements import Replacements
from tilegate_gateway.icap.responses import Response
from tilegate_gateway.icap.uploads import filter_upload
from tilegate_gateway.query import parse_query
from tilegate_gateway.records import RequestContext
from tilegate_gateway.settings import IcapSettings

log = logging.getLogger(__name__)

_SERVICES = {"respmod": "RESPMOD", "reqmod": "REQMOD"}


class IcapServer:
    def __init__(self, gate: Gate, settings: IcapSettings) -> None:
        self._gate = gate
        self._settings = settings
        self._known_files = KnownFiles(gate.limits.held_bytes // 4)
        self._replacements = Replacements(blur=gate.handling.replacement == "blur")
        self._open: set[Connection] = set()
        self._busy: set[Connection] = set()
        self._is_stopping = False

    @asynccontextmanager
    async def serving(self, listener: socket.socket, grace_s: float) -> AsyncIterator[None]:
        """On leaving, requests that are under way have `grace_s` to finish."""
        server = await asyncio.start_server(self._serve, sock=listener, backlog=socket.SOMAXCONN)
        try:
            yield
        finally:
            server.close()
            self._is_stopping = True
            for connection in self._open - self._busy:
                connection.writer.close()
            with suppress(TimeoutError):
                async with asyncio.timeout(grace_s):
                    while self._open:
                        await asyncio.sleep(0.02)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        gate = self._gate
        connection = Connection(reader, writer, self._tag)
        peer = (writer.get_extra_info("peername") or ["0.0.0.0"])[0]
        try:
            if not self._settings.admits(peer):
                raise IcapError("its address is not allowed", HTTPStatus.FORBIDDEN)
            if len(self._open) >= gate.limits.connections:
                raise IcapError("there are too many connections", HTTPStatus.SERVICE_UNAVAILABLE)
            self._open.add(connection)
            while await self._serve_one(connection):
                pass
        except IcapError as error:
            log.warning("ICAP from %s refused: %s", peer, error)
            await connection.fail(error.status)
        except TimeoutError:
            await connection.fail(HTTPStatus.REQUEST_TIMEOUT)
        except OSError:
            pass  # proxies hang up whenever their user does
        except Exception as error:
            log.error("ICAP from %s failed: %r", peer, error)
            await connection.fail(HTTPStatus.INTERNAL_SERVER_ERROR)
        finally:
            await connection.close()
            self._open.discard(connection)
            self._busy.discard(connection)

    async def _serve_one(self, connection: Connection) -> bool:
        """Whether the connection may be used again."""
        self._busy.discard(connection)
        if connection.parser.is_empty:
            await connection.receive(None)
        self._busy.add(connection)
        with self._gate.budget() as budget:
            request = await connection.next_event(budget)
            assert isinstance(request, Request)  # every answer reads its body to the end
            await self._answer(Exchange(connection, request, budget))
        return not self._is_stopping and "close" not in request.icap.get("connection").lower()

    async def _answer(self, exchange: Exchange) -> None:
        request = exchange.request
        path, _, query = request.icap.subject.partition("?")
        method = _SERVICES.get(path.rpartition("/")[2])
        if method is None:
            raise IcapError("the services are /respmod and /reqmod", HTTPStatus.NOT_FOUND)
        if request.method not in (method, "OPTIONS"):
            raise IcapError(f"that service takes {method}", HTTPStatus.METHOD_NOT_ALLOWED)
        try:
            query = query.encode("latin-1").decode(errors="replace")
            profile = parse_query(query, PROFILE).get(PROFILE)
            await self._gate.scorer.check_profile(profile)
        except InputError as error:
            is_missing = error.reason == "unknown_profile"
            status = HTTPStatus.NOT_FOUND if is_missing else HTTPStatus.BAD_REQUEST
            raise IcapError(error.message, status) from None
        client, url = request.icap.get("x-client-ip") or None, request.http_request.subject or None
        if request.method == "OPTIONS":
            await exchange.answer_options(self._options(method))
        elif not request.has_body:
            await exchange.let_pass()
        elif method == "RESPMOD":
            context = RequestContext("respmod", client, profile, url)
            inspection = Inspection(self._gate, exchange, context)
            await Response(inspection, self._known_files, self._replacements).filter()
        else:
            context = RequestContext("reqmod", client, profile, url)
            await filter_upload(Inspection(self._gate, exchange, context))

    def _options(self, method: str) -> Fields:
        return [
            ("Methods", method),
            ("Service", "tilegate"),
            ("Allow", "204"),
            ("Preview", str(SNIFF_BYTES)),
            ("Transfer-Preview", "*"),
            ("Options-TTL", "60"),
            # A proxy counts its connections to each service apart.
            ("Max-Connections", str(max(1, self._gate.limits.connections // len(_SERVICES)))),
            ("X-Include", "X-Client-IP"),
        ]

    def _tag(self) -> str:
        """A new ISTag tells a proxy that the answers it has cached are void."""
        scorer = self._gate.scorer
        state = scorer.model, scorer.policy.model_dump_json(), self._gate.handling
        return f'"{hashlib.sha256(repr(state).encode()).hexdigest()[:30]}"'
