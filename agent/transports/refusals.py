"""How the server says no, in OpenAI's shape."""

from starlette.responses import JSONResponse

from firstword.pipeline.errors import FirstwordError

HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Refused(FirstwordError):
    """A request gets `status`. A Realtime event gets an `error` event, and its session goes on."""

    def __init__(self, code: str, message: str, param: str | None = None, *, status: int = 400) -> None:
        super().__init__(message)
        self.status = status
        kind = "server_error" if status >= 500 else "invalid_request_error"
        self.shown = {"message": message, "type": kind, "param": param, "code": code}

    def response(self) -> JSONResponse:
        """It can also turn down a WebSocket's handshake."""
        return JSONResponse({"error": self.shown}, self.status, HEADERS.get(self.status))
