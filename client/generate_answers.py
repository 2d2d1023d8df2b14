"""Generates the client's types, `subskill_client/answers.py`, from the service's OpenAPI document.

Run `make types` after changing an answer. A test fails while the file is out of date.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from app.main import create_app
from app.services import Services
from app.settings import Settings

TARGET = Path(__file__).parent / "subskill_client/answers.py"
HEADER = '''"""The answers of the service, as typed dictionaries. A later server may add fields.

Times are RFC 3339 text. This file is generated from the OpenAPI document by `make types`: do not edit it.
"""'''

# The answers that the client returns with a type. The schemas that they refer to are generated too.
ANSWERS = (
    *(
        "Job",
        "UploadAnswer",
        "SkillAnswer",
        "PredictionAnswer",
        "CounterfactualAnswer",
        "RecommendationsAnswer",
    ),
    *("DebriefAnswer", "BriefAnswer", "Lesson", "ComparisonAnswer", "OutingPoint", "ChangeAnswer"),
    "EffectsAnswer",
    *("Key", "NewKey", "Caller", "Event", "Webhook", "NewWebhook", "Delivery"),
)
# The fields that the client turns into arrays, and into dictionaries of them.
ARRAYS = {"Axis": ["values"], "SkillAnswer": ["embedding"], "SubskillAnswer": ["slice"]}
TRACES = {
    "PredictionAnswer": ["channels"],
    "CounterfactualAnswer": ["current", "counterfactual"],
    "ComparisonAnswer": ["trial", "reference"],
}
OPTIONS = """--input-file-type openapi --output-model-type typing.TypedDict --target-python-version 3.11
--enum-field-as-literal all --strict-nullable
--no-use-closed-typed-dict --formatters ruff-check ruff-format"""


def answer_schemas() -> dict[str, Any]:
    """Return the schemas of ANSWERS and of all that they refer to, as the client returns them."""
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(data_dir=Path(folder), database_url=None, broker_url=None)
        every = create_app(Services(settings)).openapi()["components"]["schemas"]
    schemas, waiting = {}, list(ANSWERS)
    while waiting:
        if (name := waiting.pop(0)) not in schemas:
            schemas[name] = every[name]
            waiting += re.findall(r'#/components/schemas/(\w+)"', json.dumps(every[name]))
    schemas["UploadAnswer"]["properties"]["new"] = {"type": "boolean"}  # from the status of the response
    for kind, fields_by_schema in (("Array", ARRAYS), ("Traces", TRACES)):
        for name, fields in fields_by_schema.items():
            own_type = {"type": "object", "customTypePath": f"subskill_client.api.{kind}"}
            schemas[name]["properties"] |= dict.fromkeys(fields, own_type)
    for schema in schemas.values():
        schema["required"] = list(schema["properties"])  # the service sends fields with defaults too
    return schemas


def generate() -> str:
    document = {"openapi": "3.1.0", "paths": {}, "components": {"schemas": answer_schemas()}}
    text = re.sub(r'(\w)Answer"', r'\1"', json.dumps(document)).replace("OutingPoint", "HistoryPoint")
    command = [
        sys.executable,
        "-m",
        "datamodel_code_generator",
        *OPTIONS.split(),
        "--custom-file-header",
        HEADER,
    ]
    return subprocess.run(
        command, input=text, capture_output=True, text=True, check=True, cwd=TARGET.parent
    ).stdout


if __name__ == "__main__":
    TARGET.write_text(generate())
