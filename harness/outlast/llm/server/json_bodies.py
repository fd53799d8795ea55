"""Reads and writes the JSON bodies of the servers that stand in for a model."""

import json

from aiohttp import web

from outlast.io.read.fields import Record
from outlast.llm.prompt.messages import json_bytes
from outlast.llm.protocols.server_protocol import RequestRefused


async def read_json_object(request: web.Request) -> Record:
    """Return the request's body, or raise `RequestRefused` if it is no JSON object."""
    try:
        body = json.loads(await request.read())
    except ValueError as error:
        raise invalid_json(error) from None
    if not isinstance(body, dict):
        raise RequestRefused("The body must be a JSON object.")
    return body


def invalid_json(error: Exception) -> RequestRefused:
    return RequestRefused(f"The body is not valid JSON: {error}.")


def json_response(body: Record, status: int = 200) -> web.Response:
    return web.Response(body=json_bytes(body), status=status, content_type="application/json")
