"""Serves a session to the person at this machine, and to nobody else."""

import inspect
import secrets
import socket
import sys
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Any, get_type_hints

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from bnm.errors import InputError
from bnm.io.showing import picture_bytes
from bnm.io.store import Store
from bnm.web.session import Session
from bnm.web.task import Task

ADDRESS = "127.0.0.1"
# Any port will do in the Host header, so that the page works through an SSH tunnel.
HOSTS = (ADDRESS, "localhost")
HEADERS = [
    ("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
]
# The methods of `Session` that the page may call.
CALLS = ("state", "next", "card", "answer", "undo", "start_audit", "stop_audit", "points", "export")
# The page's largest call is one answer, of a few kilobytes at most.
MOST_REQUEST_BYTES = 2**20
# Seconds that a refit may keep the interpreter from a request. A key press waits for it dozens of times.
SWITCH_INTERVAL = 0.0005


def serve(task: Task, store: Store, port: int, ready: Callable[[str], None]) -> None:
    """Run the page until Ctrl-C. `ready` is called with its address. Port 0 takes any free one."""
    with listen(port) as listener, closing(Session(task, store)) as session:
        server, url = server_for(session, listener)
        interval = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_INTERVAL)
        try:
            ready(url)
            with suppress(KeyboardInterrupt):
                server.run([listener])
        finally:
            sys.setswitchinterval(interval)


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((ADDRESS, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"--port {port} cannot be used ({error}). Leave it out, to take a free one.") from None
    # Without this, each reply's body would wait 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_for(session: Session, listener: socket.socket) -> tuple[uvicorn.Server, str]:
    """The token is a part of every path. A cookie would be sent to every other server on this machine too."""
    token = secrets.token_urlsafe(24)
    config = uvicorn.Config(
        _guarded(_app(session, token), token), log_level="warning", headers=HEADERS, lifespan="off", ws="none",
        proxy_headers=False,
    )  # fmt: skip
    return uvicorn.Server(config), f"http://{ADDRESS}:{listener.getsockname()[1]}/{token}/"


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host, offered = headers.get("host", ""), scope["path"].lstrip("/").partition("/")[0]
        is_ours = host.partition(":")[0] in HOSTS and headers.get("origin") in (None, f"http://{host}")
        if is_ours and secrets.compare_digest(offered.encode(errors="replace"), token.encode()):
            await app(scope, receive, send)
        else:
            refusal = PlainTextResponse("Open the whole address that the command printed when it last started.", 403)
            await refusal(scope, receive, send)

    return guard


def _app(session: Session, token: str) -> Starlette:
    def invoke(name: str, arguments: dict[str, Any]) -> Response:
        with nullcontext() if name == "export" else session.lock:
            return JSONResponse(getattr(session, name)(**arguments))

    async def call(request: Request) -> Response:
        name = request.path_params["name"]
        try:
            arguments = await request.json()
        except ValueError:
            arguments = None
        if name not in CALLS or not _fits(getattr(session, name), arguments):
            return JSONResponse({"error": f"{name!r} is no call of this page, or takes other arguments."}, 400)
        try:
            return await run_in_threadpool(invoke, name, arguments)
        except (InputError, OSError) as error:
            return JSONResponse({"error": str(error)}, 409)

    def picture(request: Request) -> Response:
        path = session.picture(**request.path_params)
        if content := path and picture_bytes(path):
            return Response(content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=60"})
        return PlainTextResponse("No such picture.", 404)

    routes = [
        Route("/call/{name}", call, methods=["POST"]),
        Route("/picture/{row:int}/{place:int}", picture),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Starlette(routes=[Mount(f"/{token}", routes=routes)], max_body_size=MOST_REQUEST_BYTES)


def _fits(method: Callable[..., Any], arguments: Any) -> bool:
    """Whether the JSON `arguments` have the names and types of the method's parameters."""
    hints, names = get_type_hints(method), inspect.signature(method).parameters
    needed = {name for name, parameter in names.items() if parameter.default is parameter.empty}
    return (
        isinstance(arguments, dict)
        and needed <= arguments.keys() <= names.keys()
        and all(isinstance(arguments[name], int | float if hints[name] is float else hints[name]) for name in arguments)
    )
