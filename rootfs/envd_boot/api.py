"""E2B's API, as far as the SDKs and the CLI use it for a sandbox's life cycle.

The SDKs take a 404 to mean that the sandbox is gone, so a call or an option that is not served here
gets 501, with what to do instead.
"""

import asyncio
import datetime
import re
import secrets
import urllib.parse
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web

from .messages import RequestError
from .sandboxes import DEFAULT_TEMPLATE, Sandboxes, Wish
from .store import Record

DEFAULT_TIMEOUT = 300
LONGEST_TIMEOUT = 100 * 365 * 86400
PAGE_ITEMS = 100
BODY_BYTES = 4 << 20
MCP_TEMPLATE = "mcp-gateway"  # What the SDKs ask for when given the option mcp.

BAKE = "bake a disk with envd-bake, and give it to envd-boot"
KEEP = "a paused sandbox is kept, with its memory, until it is killed"
COPY = "copy files in with files.write, or bake them into the disk"
VARIABLES = "pass secrets as the sandbox's variables"

# By a word of the path, or by the name of an option.
ADVICE = {
    "fork": "take a snapshot, and create sandboxes from it",
    "logs": "run 'envd ps' and 'envd logs PID' in the sandbox",
    "metrics": "ask for each sandbox's metrics in turn",
    "refreshes": "set the sandbox's timeout",
    "resume": "connect to the sandbox",
    "autoResume": "connect to the sandbox to resume it",
    "cpuCount": "start envd-boot with --cpus",
    "memoryMB": "start envd-boot with --memory",
    "network": "start envd-boot with or without --network",
    **dict.fromkeys(["templates", "default-templates", "mcp"], BAKE),
    **dict.fromkeys(
        ["paused-retention", "pausedRetentionSeconds", "memory", "autoPauseMemory"], KEEP
    ),
    **dict.fromkeys(["volumes", "volumeMounts"], COPY),
    **dict.fromkeys(["secrets", "iam"], VARIABLES),
}
OTHERWISE = "it serves only a sandbox's life cycle, so use E2B's own service for this"

Json = dict[str, Any]
T = TypeVar("T")


def is_same(secret: str, offered: str) -> bool:
    return secrets.compare_digest(secret.encode(), offered.encode(errors="replace"))


def _not_served(what: str, *words: str) -> RequestError:
    advice = next((ADVICE[word] for word in words if word in ADVICE), OTHERWISE)
    return RequestError(501, f"envd-boot does not serve {what}: {advice}")


def _iso(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat().replace("+00:00", "Z")


class Body:
    """A request's JSON. Take each field that is understood, and then call refuse_the_rest()."""

    def __init__(self, fields: Json) -> None:
        self._fields = {name: value for name, value in fields.items() if value is not None}

    @classmethod
    async def of(cls, request: web.Request) -> "Body":
        try:
            fields = await request.json() if (await request.read()).strip() else {}
        except (LookupError, RecursionError, ValueError) as error:
            raise RequestError(400, f"the body is not JSON: {error}") from None
        if not isinstance(fields, dict):
            raise RequestError(400, "the body is not a JSON object")
        return cls(fields)

    def take(self, name: str, default: T) -> T:
        value = self._fields.pop(name, default)
        if not isinstance(value, type(default)):
            raise RequestError(400, f"{name} must be of type {type(default).__name__}")
        return value

    def take_texts(self, name: str) -> dict[str, str]:
        texts: dict[str, str] = self.take(name, {})
        if not all(isinstance(each, str) for each in texts.values()):
            raise RequestError(400, f"the values of {name} must be strings")
        return texts

    def take_timeout(self) -> float:
        seconds = self._fields.pop("timeout", DEFAULT_TIMEOUT)
        if type(seconds) not in (int, float) or not 0 <= seconds <= LONGEST_TIMEOUT:
            raise RequestError(400, f"timeout must be from 0 to {LONGEST_TIMEOUT} seconds")
        return float(seconds)

    def refuse_the_rest(self, **harmless: object) -> None:
        """But for those that are empty, or have the value that is in force anyway."""
        for name, value in self._fields.items():
            if value != harmless[name] if name in harmless else value:
                raise _not_served(f"the option {name}", name)


def _parsed(query: Mapping[str, str], name: str, parse: Callable[[str], T], default: T) -> T:
    try:
        return parse(query[name]) if query.get(name) else default
    except (OverflowError, ValueError):
        raise RequestError(400, f"'{query[name]}' is not a valid {name}") from None


def _page(
    query: Mapping[str, str], records: list[Record], show: Callable[[Record], Json]
) -> web.Response:
    """The token is the last item's place in the order, which holds even if that item goes."""
    sign = {"asc": 1, "desc": -1}.get(query.get("order", "desc"), 0)
    limit = _parsed(query, "limit", int, PAGE_ITEMS)
    if not sign or limit < 1:
        raise RequestError(400, "the order must be asc or desc, and the limit at least 1")

    def place(record: Record) -> tuple[float, str]:
        return sign * record.started_at, record.id

    def read_place(token: str) -> tuple[float, str]:
        seconds, record_id = token.split("_")
        return float(seconds), record_id

    after = _parsed(query, "nextToken", read_place, (float("-inf"), ""))
    rest = sorted((each for each in records if place(each) > after), key=place)
    headers = {"X-Next-Token": "{}_{}".format(*place(rest[limit - 1]))} if rest[limit:] else {}
    return web.json_response([show(each) for each in rest[:limit]], headers=headers)


def _show_snapshot(record: Record) -> Json:
    return {"snapshotID": record.id, "names": [record.name] if record.name else []}


def _show_size(record: Record) -> Json:
    return {
        "cpuCount": record.cpus,
        "memoryMB": record.memory_mib,
        "diskSizeMB": record.disk_mib,
        "envdVersion": record.daemon_version,
    }


@dataclass(frozen=True)
class Api:
    sandboxes: Sandboxes
    key: str
    domain: str

    def application(self) -> web.Application:
        routes = [
            ("POST", "/sandboxes", self._create),
            ("GET", "/sandboxes", self._list),
            ("GET", "/sandboxes/{id:(?!metrics$)[^/]+}", self._get),
            ("DELETE", "/sandboxes/{id}", self._kill),
            ("POST", "/sandboxes/{id}/connect", self._connect),
            ("POST", "/sandboxes/{id}/timeout", self._set_timeout),
            ("POST", "/sandboxes/{id}/pause", self._pause),
            ("GET", "/sandboxes/{id}/metrics", self._metrics),
            ("POST", "/sandboxes/{id}/snapshots", self._create_snapshot),
            ("GET", "/snapshots", self._list_snapshots),
            ("GET", "/templates", self._list_templates),
            ("DELETE", "/templates/{id:(?!tags$)[^/]+}", self._delete_snapshot),
        ]

        @web.middleware
        async def guard(request: web.Request, handler: Any) -> web.StreamResponse:
            return await self._answer(request, handler)

        application = web.Application(middlewares=[guard], client_max_size=BODY_BYTES)
        for method, path, handler in routes:
            for version in "", "/v2":
                application.router.add_route(method, version + path, handler)
        return application

    async def _answer(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.Response]]
    ) -> web.Response:
        if request.path == "/health":
            return web.Response(status=204)
        try:
            if not is_same(self.key, request.headers.get("X-API-Key", "")):
                raise RequestError(401, "E2B_API_KEY is not the key that envd-boot printed")
            if request.match_info.http_exception:
                words = reversed(request.path.split("/"))
                raise _not_served(f"{request.method} {request.path}", *words)
            # An operation runs to its end even if its caller leaves.
            return await asyncio.shield(handler(request))
        except RequestError as error:
            failure = error
        except web.HTTPRequestEntityTooLarge:
            failure = RequestError(413, f"the body is larger than {BODY_BYTES} bytes")
        except OSError as error:
            failure = RequestError(500, str(error))
        return web.json_response(
            failure.body, status=failure.status, headers={"Should-Retry": "false"}
        )

    def _state(self, record: Record) -> str:
        return "running" if record.id in self.sandboxes.running else "paused"

    def _show(self, record: Record) -> Json:
        return {
            **_show_size(record),
            "sandboxID": record.id,
            "templateID": record.template,
            "alias": record.template,
            "clientID": "local",
            "state": self._state(record),
            "startedAt": _iso(record.started_at),
            "endAt": _iso(record.ends_at or record.started_at + LONGEST_TIMEOUT),
            "metadata": record.metadata,
            "pausedRetentionSeconds": None,
            "expiresAt": None,
        }

    def _reply_in_full(self, record: Record, status: int = 200) -> web.Response:
        on_timeout = "pause" if record.pauses_on_timeout else "kill"
        details = {
            "envdAccessToken": record.token,
            "domain": self.domain,
            "allowInternetAccess": self.sandboxes.settings.has_network and record.allows_network,
            "lifecycle": {"onTimeout": on_timeout, "autoResume": False},
        }
        return web.json_response(self._show(record) | details, status=status)

    async def _create(self, request: web.Request) -> web.Response:
        body = await Body.of(request)
        template = body.take("templateID", DEFAULT_TEMPLATE)
        wish = Wish(
            timeout=body.take_timeout(),
            metadata=body.take_texts("metadata"),
            variables=body.take_texts("envVars"),
            allows_network=body.take("allow_internet_access", True),
            pauses_on_timeout=body.take("autoPause", False),
            idempotency_key=request.headers.get("Idempotency-Key", ""),
        )
        body.take("secure", True)  # There is always a token, and the SDKs always use it.
        if template == MCP_TEMPLATE and template not in self.sandboxes.templates:
            raise _not_served("an MCP gateway", "mcp")
        source = self.sandboxes.template(template)
        body.refuse_the_rest(
            cpuCount=source.record.cpus,
            memoryMB=source.record.memory_mib,
            autoPauseMemory=True,
            autoResume={"enabled": False},
        )
        return self._reply_in_full(await self.sandboxes.create(source, wish), 201)

    async def _connect(self, request: web.Request) -> web.Response:
        body, record = await Body.of(request), self.sandboxes.record(request.match_info["id"])
        timeout = body.take_timeout()
        body.refuse_the_rest(memory=True, cpuCount=record.cpus, memoryMB=record.memory_mib)
        return self._reply_in_full(await self.sandboxes.connect(record.id, timeout))

    async def _get(self, request: web.Request) -> web.Response:
        return self._reply_in_full(self.sandboxes.record(request.match_info["id"]))

    async def _list(self, request: web.Request) -> web.Response:
        query = request.query
        default = "running,paused" if request.path.startswith("/v2/") else "running"
        states = set(",".join(query.getall("state", [default])).split(","))
        if not states <= {"running", "paused"}:
            raise RequestError(400, "a state must be running or paused")
        # The SDKs encode these twice.
        pairs = urllib.parse.parse_qsl(query.get("metadata", ""), keep_blank_values=True)
        metadata = {
            (urllib.parse.unquote(key), urllib.parse.unquote(value)) for key, value in pairs
        }
        since = _parsed(
            query,
            "startedAfter",
            lambda text: datetime.datetime.fromisoformat(text).timestamp(),
            0.0,
        )
        template = query.get("template") and self.sandboxes.template_id(query["template"])
        records = [
            each
            for each in self.sandboxes.records()
            if self._state(each) in states
            and metadata <= each.metadata.items()
            and each.started_at >= since
            and (not template or each.template == template)
        ]
        return _page(query, records, self._show)

    async def _kill(self, request: web.Request) -> web.Response:
        await self.sandboxes.kill(request.match_info["id"])
        return web.Response(status=204)

    async def _set_timeout(self, request: web.Request) -> web.Response:
        timeout = (await Body.of(request)).take_timeout()
        await self.sandboxes.set_timeout(request.match_info["id"], timeout)
        return web.Response(status=204)

    async def _pause(self, request: web.Request) -> web.Response:
        body = await Body.of(request)
        body.take("requireHealthyGuest", True)  # A daemon that does not freeze fails any pause.
        body.refuse_the_rest(memory=True)
        await self.sandboxes.pause(request.match_info["id"])
        return web.Response(status=204)

    async def _metrics(self, request: web.Request) -> web.Response:
        start = _parsed(request.query, "start", float, 0.0)
        end = _parsed(request.query, "end", float, float("inf"))
        samples = await self.sandboxes.metrics(request.match_info["id"])
        return web.json_response(
            [
                {"timestamp": _iso(second), "timestampUnix": second, **samples[second]}
                for second in sorted(samples)
                if start <= second <= end
            ]
        )

    async def _create_snapshot(self, request: web.Request) -> web.Response:
        body = await Body.of(request)
        name = body.take("name", "")
        body.refuse_the_rest(memory=True)
        if not re.fullmatch(r"([\w][\w.:/-]{0,127})?", name, re.ASCII):
            raise RequestError(400, "a name is up to 128 letters, digits and any of _ . : / -")
        record = await self.sandboxes.create_snapshot(request.match_info["id"], name)
        return web.json_response(_show_snapshot(record), status=201)

    async def _list_snapshots(self, request: web.Request) -> web.Response:
        source, name = request.query.get("sandboxID"), request.query.get("name")
        records = [
            each.record
            for each in self.sandboxes.snapshots()
            if source in (None, each.record.source)
            and name in (None, each.record.name, each.record.id)
        ]
        return _page(request.query, records, _show_snapshot)

    async def _delete_snapshot(self, request: web.Request) -> web.Response:
        await self.sandboxes.delete_snapshot(request.match_info["id"])
        return web.Response(status=204)

    async def _list_templates(self, _request: web.Request) -> web.Response:
        return web.json_response(
            [self._show_template(each.record) for each in self.sandboxes.templates.values()]
        )

    def _show_template(self, record: Record) -> Json:
        is_default = self.sandboxes.template_id(DEFAULT_TEMPLATE) == record.id != DEFAULT_TEMPLATE
        names = [record.id, DEFAULT_TEMPLATE] if is_default else [record.id]
        return {
            **_show_size(record),
            **dict.fromkeys(["aliases", "names"], names),
            **dict.fromkeys(["createdAt", "updatedAt"], _iso(record.started_at)),
            **dict.fromkeys(["createdBy", "lastSpawnedAt"]),
            "templateID": record.id,
            "buildID": "00000000-0000-0000-0000-000000000000",
            "buildStatus": "ready",
            "buildCount": 1,
            "spawnCount": 0,
            "public": False,
        }
