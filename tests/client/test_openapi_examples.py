import pytest

from app.openapi import EXAMPLES
from tests.harness.cohorts import ok


@pytest.mark.parametrize("schema", EXAMPLES, ids=lambda schema: schema.__name__)
def test_an_example_is_what_its_schema_would_send_or_take(schema):
    example = EXAMPLES[schema]
    assert schema.model_validate(example).model_dump(mode="json", exclude_unset=True) == example


def test_every_json_request_has_a_whole_example(embedded_service):
    document = ok(embedded_service.http.get("/openapi.json"))
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    for operation in (operation for operation in operations if "requestBody" in operation):
        if not (body := operation["requestBody"]["content"].get("application/json")):
            continue
        name = body["schema"].get("anyOf", [body["schema"]])[0].get("$ref", "").rpartition("/")[2]
        assert "example" in body or "examples" in document["components"]["schemas"][name], name
