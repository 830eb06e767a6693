"""OpenAI's own Python client, against `weft serve` and a real model."""

import json
import math
import re
from typing import Literal

import openai
import pydantic
import pytest
from serving import CPU, serve

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client says so of completions

ASK = {"model": "any", "messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0}


class Weather(pydantic.BaseModel):
    """The weather in a city."""

    city: Literal["Paris", "Tokyo"]
    days: int = pydantic.Field(ge=1, le=7)


class Place(pydantic.BaseModel):
    capital: str = pydantic.Field(max_length=20)
    in_europe: bool
    weather: Weather | None


@pytest.fixture(scope="module")
def client(weft, smollm2, quantized):
    with serve(weft, quantized(smollm2, "q8_0"), *CPU, "--context", 512) as server:
        yield server.client


def test_models(client):
    (model,) = client.models.list()
    assert client.models.retrieve(model.id) == model
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("another")


def test_a_stream_adds_up_to_the_reply_and_a_follow_up_reuses_it(client):
    whole = client.chat.completions.create(**ASK, logprobs=True, top_logprobs=3, stop=".")
    choice = whole.choices[0]
    assert "Paris" in choice.message.content
    assert "".join(token.token for token in choice.logprobs.content) == choice.message.content + "."
    assert all(token.logprob == token.top_logprobs[0].logprob <= 0 for token in choice.logprobs.content)

    options = {"stream_options": {"include_usage": True}, "logprobs": True, "stop": "."}
    with client.chat.completions.stream(**ASK, **options) as stream:
        streamed = stream.get_final_completion()
    assert streamed.choices[0].message.content == choice.message.content
    assert len(streamed.choices[0].logprobs.content) == len(choice.logprobs.content)
    assert streamed.usage.total_tokens == whole.usage.total_tokens

    messages = [*ASK["messages"], choice.message, {"role": "user", "content": [{"type": "text", "text": "Spain?"}]}]
    usage = client.chat.completions.create(model="any", messages=messages, max_tokens=1).usage
    assert usage.prompt_tokens_details.cached_tokens >= whole.usage.total_tokens - 1


def test_completions_with_stops_seeds_and_several_choices(client):
    def texts(prompt="1, 2, 3,", **options):
        reply = client.completions.create(model="any", prompt=prompt, **options)
        return [choice.text for choice in reply.choices]

    assert texts(temperature=0, stop=[", 6"]) == [" 4, 5"]
    sampled = {"prompt": "My favourite", "temperature": 1.5, "n": 3, "seed": 1, "max_tokens": 4}
    first = texts(**sampled)
    assert len(set(first)) == 3
    assert texts(**sampled) == first


def test_a_bias_changes_the_token_but_not_its_logprob(client):
    reply = client.completions.create(
        model="any", prompt="1, 2, 3,", max_tokens=2, temperature=0, logit_bias={"1000": 100}, logprobs=1
    )
    logprobs = reply.choices[0].logprobs
    assert logprobs.tokens[0] == logprobs.tokens[1]
    assert logprobs.text_offset == [0, len(logprobs.tokens[0])]
    assert math.exp(logprobs.token_logprobs[0]) < 0.01 < math.exp(logprobs.top_logprobs[0][" "])


def test_structured_parsing(client):
    assert isinstance(client.chat.completions.parse(**ASK, response_format=Place).choices[0].message.parsed, Place)
    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(**ASK, response_format=Place, max_tokens=3)
    pattern = r"(Paris|Rome), [0-9]{2}/[0-9]"
    reply = client.chat.completions.create(**ASK, response_format={"type": "regex", "regex": pattern})
    assert re.fullmatch(pattern, reply.choices[0].message.content)


def test_a_round_of_tool_use(client):
    tools = [openai.pydantic_function_tool(Weather)]
    ask = ASK | {"messages": [{"role": "user", "content": "Weather in Tokyo?"}], "tools": tools}
    forced = {"tool_choice": "required", "parallel_tool_calls": False}
    choice = client.chat.completions.parse(**ask, **forced).choices[0]
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content, call.function.name) == ("tool_calls", None, "Weather")
    assert call.function.parsed_arguments.city == "Tokyo"

    with client.chat.completions.stream(**ask, **forced) as stream:
        (streamed,) = stream.get_final_completion().choices[0].message.tool_calls
    assert json.loads(streamed.function.arguments) == json.loads(call.function.arguments)
    assert streamed.id != call.id

    ask["messages"] += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": "Snow"}]
    reply = client.chat.completions.create(**ask, max_tokens=4)
    assert reply.usage.prompt_tokens_details.cached_tokens > reply.usage.prompt_tokens / 2


def test_errors_are_the_clients_own(client):
    with pytest.raises(openai.BadRequestError) as refused:
        client.chat.completions.create(**ASK, web_search_options={})
    assert (refused.value.code, refused.value.param) == ("unsupported_parameter", "web_search_options")
    with pytest.raises(openai.BadRequestError, match="holds 512") as refused:
        client.chat.completions.create(model="any", messages=[{"role": "user", "content": "a " * 600}], stream=True)
    assert refused.value.code == "context_length_exceeded"
