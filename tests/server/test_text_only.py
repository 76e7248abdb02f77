import pytest

from tests.live import error_of
from tests.pictures import chat_image, messages_image, responses_image


@pytest.mark.parametrize(
    ("path", "field", "image"),
    [
        ("/v1/chat/completions", "messages", chat_image),
        ("/v1/responses", "input", responses_image),
        ("/v1/decisions", "input", responses_image),
        ("/v1/messages", "messages", messages_image),
    ],
)
def test_a_model_that_cannot_see_refuses_an_image(server, path, field, image):
    response = server.http.post(path, json={field: [{"role": "user", "content": [image(b"any")]}]})
    assert "takes only text" in error_of(response, 400, "invalid_request")["message"]
