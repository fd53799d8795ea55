"""The scenario format as a JSON Schema, for editors. Run this module to print it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from outlast.bench.scenario.schema import Scenario


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    schema = Scenario.model_json_schema(schema_generator=_Untitled)
    return {"$schema": _Untitled.schema_dialect, **schema}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))
