"""The OpenAPI description of the calls, and the page that shows it."""

from importlib.metadata import version
from typing import Any, get_type_hints

import msgspec

from stream_bandit.charts.pages import templates
from stream_bandit.serving.calls import CALLS, Call
from stream_bandit.serving.messages import MAX_BODY_BYTES, Health, Problem

_REFUSALS = {
    "400": "The body is not JSON, or a field is not valid.",
    "401": "The token is missing or wrong.",
    "403": "The server has no token, and the call came from a web page or under another name.",
    "408": "The body did not arrive whole.",
    "413": f"The body has more than {MAX_BODY_BYTES:,} bytes.",
}
_NOT_STORED = {"503": "It is not known to be stored. Send it again: it counts once."}


def body_of(call: Call) -> type:
    return get_type_hints(call.run)["body"]  # type: ignore[no-any-return]


def specification(*, secured: bool) -> dict[str, Any]:
    answers = {path: get_type_hints(call.run)["return"] for path, call in CALLS.items()}
    types = [Problem, Health, *answers.values(), *map(body_of, CALLS.values())]
    references, schemas = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    reference = dict(zip(types, references, strict=True))

    def content(kind: type, **more: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": reference[kind], **more}}}

    def post(path: str, call: Call) -> dict[str, Any]:
        refusals = _REFUSALS | (_NOT_STORED if path == "/v1/reward" else {})
        return {
            "operationId": call.run.__name__,
            "summary": call.run.__doc__,
            "requestBody": {"required": True, **content(body_of(call), example=call.example)},
            "responses": {"200": {"description": "Done.", **content(answers[path])}}
            | {code: {"description": why, **content(Problem)} for code, why in refusals.items()},
        }

    paths = {path: {"post": post(path, call)} for path, call in CALLS.items()}
    health = {
        "operationId": "health",
        "summary": "How the server is doing. It answers 200 for as long as it can choose.",
        "security": [],
        "responses": {"200": {"description": "It can choose.", **content(Health)}},
    }
    metrics = {
        "operationId": "metrics",
        "summary": "Metrics for Prometheus.",
        "responses": {"200": {"description": "The text format.", "content": {"text/plain": {}}}},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "stream-bandit", "version": version("stream-bandit")},
        "paths": paths | {"/healthz": {"get": health}, "/metrics": {"get": metrics}},
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if secured else [],
    }


def page(spec: dict[str, Any]) -> str:
    """HTML with no script, which asks for nothing else."""
    template = templates("stream_bandit.serving").get_template("docs.html")
    refusals = _REFUSALS | _NOT_STORED
    return template.render(title="stream-bandit API", spec=spec, refusals=refusals, kind=_kind)


def _kind(schema: dict[str, Any]) -> str:
    """
    >>> _kind({"anyOf": [{"type": "array", "items": {"$ref": "#/x/Choice"}}, {"type": "null"}]})
    'list of Choice'
    """
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2].partition("_")[0]
    if "anyOf" in schema:
        return " or ".join(_kind(each) for each in schema["anyOf"] if each.get("type") != "null")
    if "enum" in schema:
        return " or ".join(schema["enum"])
    if schema["type"] == "array":
        return "list" if "anyOf" in schema["items"] else f"list of {_kind(schema['items'])}"
    return str(schema["type"])
