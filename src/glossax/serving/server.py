"""`glossax serve`: UDPipe's protocol, a JSON API and a page, for models that are loaded at the start."""

import contextlib
import functools
import socket
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from glossax import installation, messages
from glossax.messages import LimitError, UserError, note
from glossax.serving import annotation, batching, served, udpipe
from glossax.serving.guards import Access, Guard, refusal
from glossax.serving.served import Models

_PAGE = Path(__file__).parent / "page"
_WAITING_REQUESTS = 4  # the text that may wait, in requests of the largest size


def serve(models: Sequence[str], host: str, port: int, access: Access) -> None:
    access.check(host)
    with _bound(host, port) as listener:
        loaded = served.load(models)
        # The access log would show the text of a GET request, and a warning may quote a user's words.
        connections = 2 * batching.MOST_WAITING
        config = uvicorn.Config(
            make_app(loaded, access),
            log_config=None,
            log_level="error",
            access_log=False,
            limit_concurrency=connections,
        )
        listener.listen(config.backlog)
        note(
            f"serving {', '.join(loaded)} at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        )
        with messages.silenced():
            uvicorn.Server(config).run([listener])


def _bound(host: str, port: int) -> socket.socket:
    """Takes the port before any model is loaded, so that a port in use is reported at once."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise UserError(f"cannot listen on {host}, port {port} ({error}); choose another --host or --port") from None
    return listener


def make_app(models: Models, access: Access) -> FastAPI:
    batcher = batching.Batcher(_WAITING_REQUESTS * access.max_bytes)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with batcher.running():
            yield

    app = FastAPIOffline(
        title="glossax",
        version=installation.version(),
        redoc_url=None,
        telemetry={"tracing": False, "logs": False, "auto_configure": False},  # these could export users' text
        lifespan=lifespan,
        dependencies=[Depends(HTTPBearer(auto_error=False))] if access.token else [],  # for the OpenAPI page's sake
        swagger_ui_parameters={"validatorUrl": None},
    )
    for kind in (UserError, batching.OverloadedError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explained)
    app.add_middleware(Guard, access=access)
    app.add_middleware(CORSMiddleware, allow_origins=access.origins, allow_methods=["GET", "POST"], allow_headers=["*"])
    app.mount("/page", StaticFiles(directory=_PAGE))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers as soon as the models are ready. It needs no token."""
        return {"status": "ok"}

    _add_json_api(app, models, batcher, access)
    _add_udpipe(app, models, batcher)
    return app


def _add_json_api(app: FastAPI, models: Models, batcher: batching.Batcher, access: Access) -> None:
    @functools.cache
    def annotator(model: str, task: str, lines: str) -> annotation.Annotator:
        return annotation.Annotator(models[model][task], lines)

    @app.get("/info")
    async def info() -> dict[str, Any]:
        """Lists each model's tasks with what they read, and the limit on a request."""
        tasks = [
            {"model": name, "task": task, "input": served.input_of(head.task)}
            for name, heads in models.items()
            for task, head in heads.items()
        ]
        return {"tasks": tasks, "max_bytes": access.max_bytes}

    @app.post("/annotate", response_model=annotation.Answered)
    async def annotate(asked: annotation.Asked) -> Response:
        """Annotates documents, with a confidence for each prediction."""
        model, heads = served.find(models, asked.model)
        task, order = annotation.find_head(heads, asked.task), annotation.Order(asked.documents, asked.also)
        answer = await batcher.submit(annotator(model, task, asked.lines), order, order.characters)
        return JSONResponse({"model": model, "task": task} | answer)


def _add_udpipe(app: FastAPI, models: Models, batcher: batching.Batcher) -> None:
    processors, listing = {name: udpipe.Processor(heads) for name, heads in models.items()}, udpipe.listing(models)

    async def list_models() -> dict[str, Any]:
        """UDPipe's protocol: the models, with what each can do."""
        return listing

    async def process(request: Request) -> Response:
        """UDPipe's protocol: takes `data`, `model`, `tokenizer`, `input`, `tagger`, `parser` and `output`."""
        parameters = await _parameters(request)
        model, heads = served.find(models, parameters.get("model") or listing["default_model"])
        order = udpipe.read_order(heads, parameters)
        result = await batcher.submit(processors[model], order, len(order.data))
        return JSONResponse({"model": model, "acknowledgements": [], "result": result})

    for method in ("GET", "POST"):
        app.add_api_route("/models", list_models, methods=[method])
        app.add_api_route("/process", process, methods=[method])


async def _parameters(request: Request) -> dict[str, str]:
    """Starlette would read the unescaped UTF-8 of `curl --data` as Latin-1, and hide bytes that are not text."""
    is_multipart = request.headers.get("content-type", "").lower().startswith("multipart/")
    try:
        encoded = b"&".join([request.scope["query_string"], b"" if is_multipart else await request.body()]).decode()
        parameters = dict(parse_qsl(encoded, keep_blank_values=True, errors="strict"))
        if is_multipart:
            async with request.form(max_part_size=len(await request.body())) as form:
                for name, value in form.items():
                    parameters[name] = value if isinstance(value, str) else (await value.read()).decode()
    except UnicodeDecodeError:
        raise UserError("the request is not in UTF-8") from None
    return {name: value.removeprefix("\ufeff") for name, value in parameters.items()}


async def _explained(request: Request, error: Exception) -> Response:
    path = request.url.path
    if isinstance(error, batching.OverloadedError):
        return refusal(path, 503, "the server is busy; try again shortly")
    if isinstance(error, HTTPException):
        return refusal(path, error.status_code, error.detail)
    if isinstance(error, RequestValidationError):
        causes = (f"{'.'.join(map(str, one['loc'])):.100}: {one['msg']}" for one in error.errors()[:5])
        return refusal(path, 422, "; ".join(causes) + ". The body must be JSON, sent as application/json")
    return refusal(path, 413 if isinstance(error, LimitError) else 400, str(error))
