"""What ordinary HTTP clients send."""

import json

import pytest

H2C = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("words", [2, 50_000])
def test_an_offer_of_http2_is_declined_and_the_body_is_read(server, words, is_chunked):
    body = json.dumps({"prompt": " word" * words}).encode()
    for _ in range(2):  # The second request reuses the connection.
        response = server.http.post(
            "/tokenize",
            content=iter([body]) if is_chunked else body,
            headers={"Content-Type": "application/json", **H2C},
        )
        assert response.json()["count"] == words, response.text


def test_a_huge_prompt_is_truncated_to_its_last_tokens(server):
    body = {"prompt": " word" * 1_000_000 + " one two", "truncate_prompt_tokens": 3}
    response = server.http.post(
        "/v1/completions", json=body | {"max_tokens": 1, "return_token_ids": True}
    )
    expected = server.http.post("/tokenize", json={"prompt": " word one two"}).json()["tokens"]
    assert response.json()["choices"][0]["prompt_token_ids"] == expected
