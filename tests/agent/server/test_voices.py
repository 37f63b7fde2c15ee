"""Several voices on one server, and the listings."""

import openai
import pytest

from firstword.agent import Agent
from firstword.agent.runtime import Runtime
from firstword.agent.settings import load_settings
from firstword.pipeline.errors import FirstwordError
from firstword.tts import DEFAULT_VOICE
from firstword.tts.piper import PiperVoice
from tests.agent.server.test_speech import served
from tests.fakes import ToneVoice


class Counted(ToneVoice):
    def __init__(self, language="en"):
        super().__init__("sentences")
        self.language, self.entered = language, 0

    async def __aenter__(self):
        self.entered += 1
        return self

    async def __aexit__(self, *_):
        pass


anna, bert, unlisted = Counted("de-DE"), Counted("en-GB"), Counted()
QUESTION = {"type": "input_text", "text": "Hi!"}
VOICES = {"Anna": f"{__name__}:anna", "onyx": f"{__name__}:bert", "bert": f"{__name__}:bert"}


@pytest.fixture(scope="module")
def _server():
    anna.entered = bert.entered = 0
    with served(main := Counted(), token="sesame", voices=VOICES) as url:
        url.main = main
        with openai.OpenAI(base_url=f"{url}/v1", api_key="sesame", max_retries=0) as url.sdk:
            yield url


@pytest.fixture
def server(_server):
    for voice in (anna, bert, _server.main):
        voice.phrases.clear()
    return _server


def test_each_is_loaded_once_and_chosen_by_name(server):
    for name in ("Anna", {"id": "bert"}, "onyx", "alloy", "default"):
        server.sdk.audio.speech.create(model="tts-1", voice=name, input="3.")
    server.http.post("/v1/synthesize", json={"text": "Ja.", "voice": "Anna"}, headers=server.sdk.auth_headers)
    assert (bert.said, server.main.said) == ("three. three.", "three. three.")
    assert anna.said.endswith("Ja.") and "three" not in anna.said  # text is read in that voice's language
    assert (anna.entered, bert.entered, server.main.entered) == (1, 1, 1)


@pytest.mark.parametrize("name", [f"{__name__}:unlisted", VOICES["Anna"], "espeak", "anna", {"id": ["Anna"]}, 7])
def test_nothing_outside_the_list_can_be_named(server, name):
    with pytest.raises(openai.BadRequestError, match="use one of Anna, onyx, bert") as refusal:
        server.sdk.audio.speech.create(model="tts-1", voice=name, input="Hello.")
    assert __name__ not in refusal.value.message
    assert unlisted.entered == 0


def test_a_realtime_client_chooses_one_for_its_session_or_for_one_response(server):
    with server.sdk.with_options(websocket_base_url=f"{server.replace('http', 'ws')}/v1").realtime.connect(
        model="gpt-realtime"
    ) as client:
        client.session.update(session={"type": "realtime", "audio": {"output": {"voice": "Anna"}}})
        client.conversation.item.create(item={"type": "message", "role": "user", "content": [QUESTION]})
        for response in ({"audio": {"output": {"voice": "bert"}}}, {}):
            client.response.create(response=response)
            assert next(e for e in client if e.type in ("response.done", "error")).response.status == "completed"
    assert (bert.said, anna.said, server.main.said) == ("Hello.", "Hello.", "")


def test_a_colleague_with_a_voice_of_its_own_keeps_it():
    same, other = Agent(), Agent(voice=unlisted)
    runtime = Runtime(Agent("paced", ToneVoice(), voices=VOICES).description)
    assert [runtime.setup_for(each).voice_at(1, "Anna") for each in (same, other)] == [anna, unlisted]


def test_a_listed_voice_is_not_replaced_by_the_one_for_the_servers_language():
    agent = Agent("paced", ToneVoice(), language="de", voices={"Linda": DEFAULT_VOICE})
    assert isinstance(Runtime(agent.description).first.voices["Linda"], PiperVoice)


def test_open_webui_gets_the_names_without_a_key_and_nothing_else(server):
    assert server.http.get("/v1/audio/voices").json() == {
        "voices": [{"id": name, "name": name} for name in ("default", *VOICES)]
    }
    assert {"id": "tts-1"} in server.http.get("/v1/audio/models").json()["models"]
    assert server.http.post("/v1/audio/transcriptions").status_code == 401


def test_a_model_can_be_retrieved(server):
    for model in server.sdk.models.list():
        assert server.sdk.models.retrieve(model.id) == model
    assert server.sdk.models.retrieve("tts-1-hd").id == "tts-1-hd"
    for name in ("llama3", "meta/llama3"):
        with pytest.raises(openai.NotFoundError) as refusal:
            server.sdk.models.retrieve(name)
        assert refusal.value.code == "model_not_found"


@pytest.mark.parametrize(
    ("given", "table"),
    [
        (["piper:en_US-john-medium", "espeak"], {"en_US-john-medium": "piper:en_US-john-medium", "espeak": "espeak"}),
        ("Old Tom = espeak:en+m3, kokoro:af_heart", {"Old Tom": "espeak:en+m3", "af_heart": "kokoro:af_heart"}),
        (["far=http://localhost/v1?voice=a"], {"far": "http://localhost/v1?voice=a"}),
        ({"Zoë": ["openai:marin", "espeak"], "b": ["espeak"]}, {"Zoë": ["openai:marin", "espeak"], "b": "espeak"}),
    ],
)
def test_the_setting_is_a_list_or_a_table(given, table):
    assert load_settings(voices=given).voices == table


@pytest.mark.parametrize(
    ("given", "fix"),
    [
        (["piper:/home/secret/a.onnx"], "needs a name"),
        (["http://me:secret@localhost/v1?voice=a"], "needs a name"),
        (["espeak:de", "de=espeak"], "'de' in voices is taken"),
        (["default=espeak"], "is taken"),
        (["a="], "give it a spec"),
        ({"/secret": "espeak"}, "bad name"),
        ({"a": {"key": "secret"}}, "give it a spec"),
        (3, "a list of NAME=SPEC"),
    ],
)
def test_a_bad_list_gets_one_line_without_its_specs(given, fix):
    with pytest.raises(FirstwordError, match=fix) as error:
        load_settings(voices=given)
    assert "secret" not in str(error.value)
