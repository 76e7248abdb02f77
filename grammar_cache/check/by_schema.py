"""Checking JSON against its schema, with a validator that shares no logic with the grammar."""

import json
from typing import Any

import jsonschema_rs

from grammar_cache.check.verdicts import Violation
from grammar_cache.errors import InvalidConstraint
from grammar_cache.json_text import to_pointer


class SchemaValidator:
    def __init__(self, schema: Any) -> None:
        try:
            self._validator = jsonschema_rs.validator_for(
                schema, validate_formats=True, offline=True
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise InvalidConstraint(str(error)) from None

    def violation(self, text: str) -> Violation | None:
        try:
            self._validator.validate(json.loads(text))
        except jsonschema_rs.ValidationError as error:
            return Violation(to_pointer(error.instance_path), error.message)
        except (ValueError, RecursionError) as error:
            return Violation("", f"not JSON: {error}")
        return None
