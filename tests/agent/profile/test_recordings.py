import csv
import json
import struct
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from firstword.agent.profile.recordings import recorded_turns
from firstword.agent.profile.recordings.audio_file import AudioFile
from firstword.pipeline.errors import FirstwordError
from firstword.tts import espeak
from tests.agent.profile.planted_calls import AGENT, CALLER, RATE, Line, PlantedCall, chime, music
from tests.speaking import spoken

REQUESTS = ("Are you open today?", "Can I book a table?")
ANSWER, FILLER = "We are open until ten in the evening.", "Let me look."
GAPS_MS = [250, 1800]
USUAL = Line(noise_db=-55, echo_db=-15, delay_s=0.3)


@cache
def planted(gaps=tuple(GAPS_MS), between=None):
    call, now = PlantedCall(), 0.0
    for number, gap_ms in enumerate(gaps):
        end = call.add(CALLER, now + 0.8, spoken(REQUESTS[number % 2]) * (0.3, 0.7)[number % 2])
        if between and gap_ms > 1000:
            call.add(AGENT, end + 0.2, between())
        now = call.add(AGENT, end + gap_ms / 1000, spoken(ANSWER))
    return call


def times(records):
    return [record.turn.ttfaw_ms for record in records]


def near(values):
    return pytest.approx(values, abs=45)


@pytest.mark.parametrize(
    "line",
    [
        Line(noise_db=-45, echo_db=-10, delay_s=0.6, hum_db=-35),
        Line(noise_db=-55, echo_db=-18, wander_s=0.005),
        Line(noise_db=-55, echo_db=-15, delay_s=0),
    ],
    ids=["loud late echo", "drifting echo", "crosstalk"],
)
def test_a_bad_line_changes_nothing(line, tmp_path):
    records = recorded_turns(planted().save(tmp_path / "call.wav", line))
    assert times(records) == near(GAPS_MS)
    assert not any(each.turn.interrupted or each.turn.stall_ms or each.call.talk_over_ms for each in records)


@pytest.mark.parametrize("sound", [chime, lambda: music(1.4, 1), lambda: music(1.5, 4)])
def test_chimes_and_music_are_not_words(sound, tmp_path):
    assert times(recorded_turns(planted(between=sound).save(tmp_path / "call.wav", USUAL))) == near(GAPS_MS)


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [("a.wav", 8000, "ALAW"), ("a.mp3", 22_050, None), ("a.flac", 44_100, "PCM_24"), ("a.ogg", 16_000, "VORBIS")],
)
def test_every_export_gives_the_same_times(name, rate, subtype, tmp_path):
    path = planted().save(tmp_path / name, rate=rate, subtype=subtype)
    assert times(recorded_turns(path.rename(tmp_path / "misnamed.raw"))) == near(GAPS_MS)


def test_an_mp3_loses_nothing_between_blocks(tmp_path):
    path = planted().save(tmp_path / "call.mp3", USUAL, rate=RATE, subtype=None)
    blocks = np.concatenate(list(AudioFile(path).blocks()), axis=1)
    assert np.abs(blocks - soundfile.read(path)[0].T).max() < 1e-4


def test_an_mp3_that_ends_at_its_damage_is_warned_of(tmp_path, caplog):
    path = planted().save(tmp_path / "call.mp3", USUAL, rate=RATE, subtype=None)
    list(AudioFile(path).blocks())
    assert not caplog.messages
    other = planted().save(tmp_path / "other.mp3", USUAL, rate=44_100, subtype=None).read_bytes()
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + other[5000:7000] + data[len(data) // 2 :])
    list(AudioFile(path).blocks())
    assert "the rest is left out" in caplog.text


def test_a_monotone_voice_is_no_held_note(tmp_path):
    said = espeak.say("Four, four, four.", "en-us+klatt", 110)
    flat = soxr.resample(np.frombuffer(bytes(said.pcm), "<i2") / 32768, espeak.SAMPLE_RATE, RATE)
    call = PlantedCall()
    call.add(AGENT, call.add(CALLER, 0.5, spoken(REQUESTS[0])) + 0.9, flat[np.argmax(np.abs(flat) > 0.02) :])
    assert times(recorded_turns(call.save(tmp_path / "call.wav", rate=RATE, subtype="PCM_16"))) == near([900])


def test_turns_across_the_windows_of_a_long_call(tmp_path):
    gaps = tuple(range(200, 2600, 300))
    assert times(recorded_turns(planted(gaps).save(tmp_path / "call.wav", USUAL))) == near(list(gaps))


@pytest.mark.parametrize("counted", [0, 100_000, None], ids=["nothing", "a part", "all, before tags"])
def test_a_header_may_count_too_little(counted, tmp_path):
    path = planted().save(tmp_path / "call.wav", rate=RATE, subtype="PCM_16")
    data = bytearray(path.read_bytes())
    if counted is None:
        data += b"LIST" + struct.pack("<I", 4) + b"INFO"
    else:
        data[4:8], data[40:44] = struct.pack("<I", counted + 36), struct.pack("<I", counted)
    path.write_bytes(data)
    assert times(recorded_turns(path)) == near(GAPS_MS)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda both: both.sum(axis=0), "has one channel"),
        (lambda both: np.stack([both.sum(axis=0)] * 2), "the same sound"),
        (lambda both: np.stack([both.sum(axis=0), both.sum(axis=0) / -3]), "the same sound"),
        (lambda both: np.concatenate([both, both]), "has 4 channels"),
        (lambda both: both * 0, "no speech"),
        (lambda both: both[:, :0], "no speech"),
        (lambda both: both * [[0], [1]], "nobody speaks on the left"),
        (lambda both: both.sum(axis=0) * [[1], [0]], "nobody speaks on the right"),
    ],
)
def test_a_recording_without_two_sides_says_what_to_export(change, says, tmp_path):
    soundfile.write(tmp_path / "call.wav", change(planted().channels()).T / 2, RATE)
    with pytest.raises(FirstwordError, match=f"{says}.*export the call in two channels"):
        recorded_turns(tmp_path / "call.wav")


def test_swapped_channels_are_warned_of_and_a_flag_mends_them(profile):
    soundfile.write("call.wav", planted().channels()[::-1].T, RATE)
    profile("--recording", "call.wav")
    assert "look swapped; if the caller is on the right, add --caller-channel right" in profile.err
    assert profile("--recording", "call.wav", "--caller-channel", "right", "--json") == 0
    assert [turn["ttfaw_ms"] for turn in profile.json["call_turns"]] == near(GAPS_MS)
    assert "swapped" not in profile.err


def test_a_voice_with_an_offset_does_not_hide_that_the_channels_are_swapped(tmp_path, caplog):
    call, now = PlantedCall(), 0.0
    for level in (0.5, 0.7):
        end = call.add(CALLER, now + 0.8, spoken(REQUESTS[0]) * 0.5)
        now = call.add(AGENT, end + 0.5, spoken(ANSWER) * level + 0.02)
    both = call.channels()
    both[CALLER] += np.random.default_rng(0).normal(0, 0.002, both.shape[1])
    soundfile.write(tmp_path / "call.wav", both[::-1].T, RATE)
    recorded_turns(tmp_path / "call.wav")
    assert "look swapped" in caplog.text


def test_a_troubled_call_from_a_folder_with_a_bad_file(profile):
    call = PlantedCall()
    end = call.add(CALLER, 0.5, spoken(REQUESTS[0]))
    end = call.add(AGENT, call.add(AGENT, end + 0.6, spoken(FILLER)) + 1.2, spoken(ANSWER))
    end = call.add(CALLER, end - 0.9, spoken("No, wait, I meant tomorrow morning."))
    end = call.add(CALLER, end + 4, spoken("Hello, is there anybody there at all?"))
    call.add(AGENT, end - 0.5, spoken(ANSWER))
    Path("calls/june").mkdir(parents=True)
    call.save("calls/june/+15550100.wav", USUAL)
    Path("calls/bad.mp3").write_text("not sound")

    outputs = ("--trace", "t.jsonl", "--no-trace-text", "--csv", "t.csv", "--report", "r.html")
    assert profile("--recording", "calls", *outputs, "--budget", "stop=500", "--json") == 1
    found = profile.json
    assert "cannot read calls/bad.mp3 as audio" in profile.err
    assert list(found["skipped"]) == [str(Path("calls/bad.mp3"))]
    assert [found[key] for key in ("turns", "failed", "unanswered", "talked_over", "interrupted")] == [3, 1, 1, 1, 1]
    assert [found[key]["p50"] for key in ("ttfaw_ms", "stall_ms", "stop_ms")] == pytest.approx([600, 1200, 900], abs=80)
    assert found["call_turns"][2]["talk_over_ms"] == pytest.approx(500, abs=80)
    assert [advice["about"] for advice in found["advice"]] == ["p50", "stalls", "talk_over", "stop"]
    assert found["budgets"][0]["p95_ms"] == found["stop_ms"]["p95"]
    assert Path("r.html").read_text(encoding="utf-8").count("<audio") == 3
    with Path("t.csv").open(encoding="utf-8-sig") as file:
        assert [row["call"] for row in csv.DictReader(file)] == [str(Path("june/+15550100.wav"))] * 3

    assert "15550100" not in Path("t.jsonl").read_text()
    assert profile("t.jsonl", "--json") == 0
    assert all(profile.json[key] == found[key] for key in ("ttfaw_ms", "stop_ms", "talked_over", "advice"))


async def transcribe(samples):
    """Knows the planted sentences by their length."""
    return min((*REQUESTS[:1], ANSWER, FILLER), key=lambda text: abs(len(spoken(text)) + 0.2 * RATE - len(samples)))


async def broken(samples):
    raise SystemExit("out of order")


def test_a_transcriber_tells_a_filler_from_the_answer(profile):
    call = PlantedCall()
    end = call.add(CALLER, 0.5, spoken(REQUESTS[0]))
    call.add(AGENT, end + 0.4, spoken(FILLER))
    call.add(AGENT, end + 2.5, spoken(ANSWER))
    call.save("call.wav")
    assert profile("--recording", "call.wav", "--transcriber", f"{__name__}:transcribe", "--trace", "t.jsonl") == 0
    assert all(said in profile.out for said in (f"caller: {REQUESTS[0]}", f"filler: {FILLER}", f"agent: {ANSWER}"))
    turn = json.loads(Path("t.jsonl").read_text())
    assert (turn["waits"], turn["stall_ms"]) == (near({"response": 400, "filler": 2100}), 0)

    assert profile("--recording", "call.wav", "--transcriber", f"{__name__}:broken", "--json") == 0
    assert "The transcriber failed" in profile.err
    assert profile.json["ttfaw_ms"]["p50"] == near(400)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (("--recording", "missing.wav"), "cannot read missing.wav"),
        (("--recording", "."), "holds no WAV"),
        (("--recording", "a.wav", "b.wav"), "give their folder"),
        (("a.wav",), "--recording a.wav"),
        (("--recording", "a.wav", "--report", "a.wav"), "are both"),
        (("--recording", "a.wav", "--llm", "paced"), "do not go together"),
        (("--caller-channel", "right"), "no effect without --recording"),
    ],
)
def test_bad_flags_get_one_line(profile, arguments, says):
    assert profile(*arguments) == 1
    [complaint] = [line for line in profile.err.splitlines() if line.startswith("firstword:")]
    assert says in complaint
