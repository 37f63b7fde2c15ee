"""The demo page: the files in page/, served as they are."""

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

FOLDER = Path(__file__).with_name("page")
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {"Content-Security-Policy": POLICY, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}
# Read once, so that a request's path never reaches the file system.
FILES = {path.name: (path.read_bytes(), TYPES[path.suffix]) for path in FOLDER.iterdir() if path.suffix in TYPES}


async def _file(request: Request) -> Response:
    if not (found := FILES.get(request.path_params.get("name", "index.html"))):
        raise HTTPException(404)
    content, media_type = found
    return Response(content, headers=HEADERS, media_type=media_type)


routes: list[BaseRoute] = [Route("/", _file), Route("/page/{name}", _file)]
