# /// script
# requires-python = ">=3.11"
# dependencies = ["torch", "transformers", "soundfile", "soxr", "jiwer"]
# ///
"""Word errors by the reference whisper-base, which needs torch and so has an environment of its own.

Reads one JSON object, {WAV path: text}, and prints {WAV path: [errors, words, transcript]}.
"""

import json
import sys

import jiwer
import soundfile
import soxr
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

MODEL, RATE, BATCH = "openai/whisper-base", 16_000, 8


def main() -> None:
    texts = json.load(sys.stdin)
    processor, model = WhisperProcessor.from_pretrained(MODEL), WhisperForConditionalGeneration.from_pretrained(MODEL)
    paths, results = list(texts), {}
    for start in range(0, len(paths), BATCH):
        batch = paths[start : start + BATCH]
        audio = [soxr.resample(*soundfile.read(path), RATE) for path in batch]
        features = processor(audio, sampling_rate=RATE, return_tensors="pt").input_features
        with torch.inference_mode():
            tokens = model.generate(features, language="en", task="transcribe", max_new_tokens=80)
        for path, heard in zip(batch, processor.batch_decode(tokens, skip_special_tokens=True), strict=True):
            reference = processor.tokenizer.normalize(texts[path])
            edits = jiwer.process_words(reference, processor.tokenizer.normalize(heard))
            results[path] = [edits.substitutions + edits.deletions + edits.insertions, len(reference.split()), heard]
    print(json.dumps(results))


if __name__ == "__main__":
    main()
