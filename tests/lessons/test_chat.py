import base64

import numpy as np
import pytest

import groundmem as gm
from groundmem.images import decode_image
from groundmem.models.chat import NoReplyError


def ask(server, *script, **options):
    server.script = list(script)
    return gm.Chat(server.url, backoff=0, **options).ask(["Hello"])


def test_the_request_is_portable_and_turns_reasoning_off(server):
    red = np.full((8, 8, 3), (250, 0, 0), np.uint8)
    assert gm.Chat(server.url, api_key="secret").ask([red, "What?"], {"type": "object"}) == "Fine."
    (body,) = server.requests
    image, text = body["messages"][0]["content"]
    sent = decode_image(base64.b64decode(image["image_url"]["url"].removeprefix("data:image/jpeg;base64,")))
    assert np.abs(sent.astype(int) - red).max() < 4 and text == {"type": "text", "text": "What?"}
    assert (body["model"], body["reasoning_effort"], body["temperature"]) == ("tiny", "none", 0)
    assert body["chat_template_kwargs"] == {"enable_thinking": False}
    assert body["response_format"]["json_schema"]["schema"] == {"type": "object"}
    assert server.last == ("/v1/chat/completions", "Bearer secret")
    assert "secret" not in repr(gm.Chat(server.url, api_key="secret"))


@pytest.mark.parametrize("path", ["/", "/v1", "/v1/", "/v1/chat/completions"])
def test_an_address_may_be_spelt_as_people_do(server, path):
    gm.Chat(server.url + path).ask(["Hello"])
    assert server.last[0] == "/v1/chat/completions"


@pytest.mark.parametrize(
    "address", ["localhost:8000", "file:///x", "http://", "http://a b", "http://[", "http://a:99999"]
)
def test_what_is_no_address_is_refused_at_once(address):
    with pytest.raises(gm.Error, match="address"):
        gm.Chat(address)


@pytest.mark.parametrize(
    ("status", "requests"), [(429, 4), (502, 4), (503, 4), (500, 2), (400, 3), (401, 1), (404, 1), (501, 1)]
)
def test_only_what_may_pass_is_retried(server, status, requests):
    with pytest.raises(gm.Error, match=str(status)):
        ask(server, status)
    assert len(server.requests) == requests


@pytest.mark.parametrize("bad", [503, "", None, ("Half a", "length"), "<think>hm", (200, "<html>")])
def test_a_bad_reply_is_followed_by_a_good_one(server, bad):
    assert ask(server, bad, "<think>so</think> Good.") == "Good."


def test_a_cut_reply_changes_the_request_and_is_never_returned(server):
    with pytest.raises(NoReplyError, match="ran out of tokens"):
        ask(server, ("Half a", "length"))
    assert [body["max_tokens"] for body in server.requests] == [400, 800, 1600, 1600]


@pytest.mark.parametrize(
    ("refusals", "left"),
    [
        ([(400, "Unknown field: chat_template_kwargs")], {"reasoning_effort"}),
        ([(400, "reasoning_effort must be low, medium or high")], {"chat_template_kwargs"}),
        ([(400, "chat_template is not supported for Mistral tokenizers.")], {"reasoning_effort"}),
        ([(422, "Extra inputs are not permitted")] * 2, set()),
    ],
)
def test_a_switch_that_the_server_refuses_is_left_out(server, refusals, left):
    assert ask(server, *refusals, "Good.") == "Good."
    assert server.requests[-1].keys() & {"chat_template_kwargs", "reasoning_effort"} == left


@pytest.mark.parametrize("body", ["[]", '{"choices": []}', '{"choices": [{"message": {"content": 3}}]}'])
def test_another_kind_of_server_is_named_as_such(server, body):
    with pytest.raises(gm.Error, match="OpenAI-compatible"):
        ask(server, (200, body))


def test_a_silent_server_times_out(server):
    server.go.clear()
    with pytest.raises(gm.Error, match="Cannot reach"):
        ask(server, "Late.", model="tiny", timeout=0.05, retries=1)


def test_one_of_several_models_must_be_named(server):
    server.models = ["a", "b"]
    with pytest.raises(gm.Error, match="Name the one"):
        ask(server, "Good.")
    assert ask(server, "Good.", model="b") == "Good."


def test_a_context_too_short_for_a_longer_reply_counts_as_no_reply(server):
    with pytest.raises(NoReplyError, match="ran out of tokens"):
        ask(server, ("Half a", "length"), 400)


@pytest.mark.parametrize(
    "option", [{"retries": -1}, {"timeout": -1}, {"api_key": "sec\nret"}, {"api_key": "sec…"}]
)
def test_wrong_options_are_refused_without_showing_the_key(server, option):
    with pytest.raises(gm.Error) as raised:
        gm.Chat(server.url, **option)
    assert "sec" not in str(raised.value)
