"""How much context a window of Kokoro's needs on each side: all that its convolutions reach, so windows are exact."""

DECODER_MARGIN = 14  # frames, of 600 samples
FEATURE_MARGIN = 8  # half frames
SOURCE_MARGIN = 651  # steps of the source's spectrum, of 5 samples
