"""HTTP to one OpenAI-compatible service, through the openai SDK, with its failures put into words."""

import json
import os
from collections.abc import AsyncIterator
from typing import Any

import anyio
import httpx2
import openai
from anyio.abc import TaskGroup

from firstword.agent.llm.chunks import error_text
from firstword.agent.llm.services import Service
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.network import CONNECT_TIMEOUT_S, is_loopback, tidy, time_connecting

SIDE_REQUEST_TIMEOUT_S = 3


class Refused(FirstwordError):
    """The server answered with an error status."""

    def __init__(self, message: str, status: int, detail: str) -> None:
        super().__init__(message)
        self.status = status
        self.detail = detail


class Connection:
    """Uses the SDK's plain `get` and `post`: its typed methods walk the whole history before they send it."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._socket: Any = None  # httpcore's stream under the latest response
        try:
            url = httpx2.URL(service.base_url)
            http = openai.DefaultAsyncHttpx2Client(
                limits=httpx2.Limits(keepalive_expiry=120),  # the default drops a connection after 5 idle seconds
                event_hooks={"request": [time_connecting]},
                trust_env=url.scheme == "https" or not is_loopback(url.host),
            )
        except (httpx2.InvalidURL, ImportError, OSError, ValueError) as error:
            fix = "check the address, and the proxy and certificate variables"
            raise self.failure(f"cannot be used ({type(error).__name__})", fix) from None
        key = service.key or "none"  # the SDK insists on one, and would otherwise take OpenAI's
        self._client = openai.AsyncOpenAI(
            api_key=key,
            base_url=url.copy_with(query=None),
            default_query=dict(url.params),
            default_headers=_headers(service, key),
            http_client=http,
            timeout=httpx2.Timeout(600, connect=CONNECT_TIMEOUT_S),
            max_retries=0,  # a listener would rather hear of a failure than sit through the back-off
        )

    @property
    def is_open(self) -> bool:
        """Whether the latest request left a connection that the server has not closed. Ask between requests."""
        return self._socket is not None and not self._socket.get_extra_info("is_readable")

    async def close_after(self, tasks: TaskGroup) -> None:
        """End the tasks that keep it warm, and then close."""
        tasks.cancel_scope.cancel()
        try:
            # Shown the caller's exception, the task group would wrap it in an exception group.
            await tasks.__aexit__(None, None, None)
        finally:
            with anyio.CancelScope(shield=True):
                await self._client.close()

    async def list_models(self) -> list[str]:
        try:
            response = await self._client.get(
                "/models", cast_to=httpx2.Response, options={"timeout": SIDE_REQUEST_TIMEOUT_S}
            )
        except openai.APIError as error:
            raise self._explain(error) from None
        self._remember(response)
        try:
            return [str(model["id"]) for model in response.json()["data"]]
        except (ValueError, KeyError, TypeError):
            return []

    async def post(self, url: str, body: dict[str, Any], *, stream: bool = False) -> httpx2.Response:
        content = json.dumps(body, separators=(",", ":")).encode()
        may_be_stale = self._socket is not None
        while True:
            try:
                response = await self._client.post(url, cast_to=httpx2.Response, content=content, stream=stream)
            except openai.APIError as error:
                # The server may have closed the idle connection just as the request left.
                if not (may_be_stale and isinstance(error.__cause__, httpx2.RemoteProtocolError | httpx2.ReadError)):
                    raise self._explain(error) from None
                may_be_stale = False
            else:
                self._remember(response)
                return response

    @staticmethod
    async def read(response_bytes: AsyncIterator[bytes]) -> bytes:
        """The next bytes of a streamed response. Empty at its end, whether that was clean or not."""
        try:
            return await anext(response_bytes, b"")
        except httpx2.RequestError:
            return b""

    def failure(self, what: str, fix: str) -> FirstwordError:
        return FirstwordError(f"{self._service.label} {tidy(what, self._service.key)}; {fix}")

    def _remember(self, response: httpx2.Response) -> None:
        self._socket = response.extensions.get("network_stream")

    def _explain(self, error: openai.APIError) -> FirstwordError:
        service = self._service
        if not isinstance(error, openai.APIStatusError):
            self._socket = None
            return self.failure(f"does not answer ({describe(error.__cause__ or error)})", service.if_unreachable)
        self._remember(error.response)
        status = error.status_code
        is_page = "html" in error.response.headers.get("content-type", "")
        detail = error.response.reason_phrase if is_page else error_text(error.body)
        what, fix = f"answered {status} ({detail or error.response.reason_phrase})", "check the model and its settings"
        if status in (401, 403) and service.key_variable:
            if status == 401:  # these replies quote part of the key
                what = "refused the key" if service.key else "needs a key"
            fix = f"set {service.key_variable} to a key that may use this model"
        elif status in (404, 405):
            fix = service.if_not_found
        elif status == 429:
            fix = "wait a moment, or check your account's rate limit and credit"
        elif status >= 500:
            fix = "try again, or choose another LLM"
        return Refused(str(self.failure(what, fix)), status, detail)


def _headers(service: Service, key: str) -> dict[str, Any]:
    """Keeps from other hosts what the SDK reads from the environment for OpenAI."""
    if service.name == "OpenAI":
        return {}
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    names = [name for name in ["OpenAI-Organization", "OpenAI-Project", *custom] if name.lower() != "authorization"]
    return {**dict.fromkeys(names, openai.omit), "Authorization": f"Bearer {key}"}
