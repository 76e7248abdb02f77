"""The errors of a replica that are not about a constraint."""

from grammar_cache.errors import RailbedError


class InvalidRequest(RailbedError):
    status = 400
    code = "invalid_request"


class Unauthorized(RailbedError):
    status = 401
    code = "invalid_api_key"


class NotFound(RailbedError):
    status = 404
    code = "not_found"


class EngineUnavailable(RailbedError):
    status = 503
    code = "engine_unavailable"
    retry_after_s = 10
