import pytest

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.text.stock import NAMES, stock_phrase


@pytest.mark.parametrize("language", ["es", "fr", "de", "ru", "pl", "it", "pt", "nl", "ar"])
def test_each_language_has_its_own_words_for_every_phrase(language):
    phrases = {stock_phrase(name, code) for name in NAMES for code in ("en", language)}
    assert len(phrases) == 2 * len(NAMES)


def test_a_region_is_ignored_and_other_languages_get_english():
    assert stock_phrase("confirm", "DE_at") == "Soll ich fortfahren?"
    assert stock_phrase("confirm", "sw") == stock_phrase("confirm", None) == "Shall I go ahead?"


def test_an_unknown_phrase_lists_the_known_ones():
    with pytest.raises(FirstwordError, match="still_there"):
        stock_phrase("hello", "en")
