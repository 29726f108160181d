"""Makes Ray's proxy look like any other server to the application."""

from ray.exceptions import TaskCancelledError
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class BehindProxy:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_or_disconnect() -> Message:
            try:
                return await receive()
            except TaskCancelledError:  # The proxy cancels a request whose client has gone.
                return {"type": "http.disconnect"}

        async def send_without_id(message: Message) -> None:
            if "headers" in message:  # The proxy adds the request's id by itself.
                message["headers"] = [h for h in message["headers"] if h[0] != b"x-request-id"]
            await send(message)

        await self._app(scope, receive_or_disconnect, send_without_id)
