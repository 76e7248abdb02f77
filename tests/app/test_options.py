import pytest

from app.engine.start.options import InvalidOption, parse_options
from app.settings import ReplicaSettings


def parse(**engine):
    return parse_options(ReplicaSettings(model="m", engine=engine))


def test_engine_and_front_end_options_pass_through():
    args = parse(
        max_model_len=512,
        enable_prefix_caching=False,
        served_model_name=["a", "b"],
        allowed_origins=["https://example.org"],
        lora_modules=["mine=/adapters/mine"],
        default_chat_template_kwargs={"enable_thinking": False},
        **{"--trust-remote-code": True},
    )
    assert (args.max_model_len, args.enable_prefix_caching, args.trust_remote_code) == (
        512,
        False,
        True,
    )
    assert (args.served_model_name, args.allowed_origins) == (["a", "b"], ["https://example.org"])
    assert args.lora_modules[0].name == "mine"
    assert args.default_chat_template_kwargs == {"enable_thinking": False}


@pytest.mark.parametrize(
    ("engine", "message"),
    [
        ({"max_model_length": 1}, "Did you mean max_model_len"),
        ({"max_model": 1}, "not an option"),
        ({"dtype": "float31"}, "float31"),
        ({"enforce_eager": "no"}, "true or false"),
        ({"api_key": "k"}, "RAILBED_API_KEYS"),
        ({"port": 1}, "http_options"),
        ({"structured_outputs_config": {"backend": "guidance"}}, "backend"),
    ],
)
def test_a_wrong_option_is_named(engine, message):
    with pytest.raises(InvalidOption, match=message):
        parse(**engine)


def test_media_urls_are_refused_until_a_domain_is_allowed():
    from urllib3.util import parse_url
    from vllm.multimodal.media import MediaConnector

    def check(**engine):
        connector = MediaConnector(allowed_media_domains=parse(**engine).allowed_media_domains)
        connector._assert_url_in_allowed_media_domains(parse_url("http://localhost/cat.png"))

    check(allowed_media_domains=["localhost"])
    with pytest.raises(Exception, match="allowed domains"):
        check()
