"""The LLM's HTTP connection, taught to upload audio."""

from typing import Any

import httpx2
import openai

from firstword.agent.llm.connection import SIDE_REQUEST_TIMEOUT_S, Connection, Refused
from firstword.agent.llm.services import Service


class Uploads(Connection):
    def __init__(self, service: Service, key_header: str | None) -> None:
        """With a `key_header`, the key goes there and not in a bearer token."""
        super().__init__(service)
        self._headers = {key_header: service.key, "Authorization": openai.omit} if key_header else {}
        self._follow_redirects = not key_header  # only a bearer token is kept from another host

    async def touch(self, path: str) -> None:
        """Open the connection, or show that it is still wanted. Any answer will do."""
        try:
            options: Any = {**self._options({}), "timeout": SIDE_REQUEST_TIMEOUT_S}
            self._remember(await self._client.get(path, cast_to=httpx2.Response, options=options))
        except openai.APIError as error:
            self._explain(error)  # which also notes whether the connection survived

    async def upload(self, path: str, content_type: str, **request: Any) -> dict[str, Any]:
        """Post `content`, or a form's `body` and `files`, and give the JSON object that comes back."""
        may_be_stale = self._socket is not None
        while True:
            options = self._options({"Content-Type": content_type})
            try:
                response = await self._client.post(path, cast_to=httpx2.Response, options=options, **request)
                break
            except openai.APIError as error:
                # The server may have closed the idle connection just as the request left.
                if may_be_stale and isinstance(error.__cause__, httpx2.RemoteProtocolError | httpx2.NetworkError):
                    may_be_stale = False
                    continue
                fault = self._explain(error)
                if isinstance(fault, Refused) and fault.status >= 500:
                    fault = self.failure(f"answered {fault.status}", "try again, or choose another transcriber")
                raise fault from None
        self._remember(response)
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            raise self.failure("did not answer in JSON", self._service.if_not_found) from None

    def _options(self, headers: dict[str, str]) -> Any:
        return {"headers": {**self._headers, **headers}, "follow_redirects": self._follow_redirects}
