import re

import pytest

from firstword.agent.hearing import words
from firstword.agent.hearing.languages import LANGUAGES, Vocabulary

# A murmur that agrees, one that does not, a stop, a closing, a broken request, a whole one, and a broken question.
SAID = {
    "en-GB": (
        "Sure.",
        "Hmm, I see.",
        "Okay, stop, please!",
        "Thank you.",
        "I need a room with",
        "I need a room.",
        "Do",
    ),
    "es": ("Sí, sí.", "Ya veo.", "¡Para, por favor!", "Gracias.", "Quiero una mesa para.", "Quiero una mesa.", "¿Hay"),
    "fr": ("Ouais.", "Ah bon.", "Arrête !", "Merci.", "Une table pour, euh", "Je veux une table.", "Voulez-vous"),
    "de_AT": ("Ja, genau.", "Ach so.", "Warte mal!", "Danke.", "Einen Tisch für.", "Mach das Licht an.", "Wann"),
    "ru": ("Да.", "Понятно.", "Всё, хватит!", "Спасибо.", "Мне нужен столик на", "Мне нужен столик.", "Хотите ли"),
    "pl": ("No tak.", "Rozumiem.", "Przestań!", "Dziękuję.", "Poproszę stolik dla.", "Poproszę stolik.", "Czy"),
    "it": ("Sì, certo.", "Capisco.", "Basta così.", "Grazie.", "Vorrei un tavolo per", "Vorrei un tavolo.", "Quando"),
    "pt-BR": ("Tá bom.", "Entendi.", "Espera aí.", "Obrigada.", "Quero uma mesa com", "Quero uma mesa.", "Qual"),
    "nl": ("Ja hoor.", "Ik snap het.", "Wacht even.", "Dank je wel.", "Een tafel en.", "Doe het licht aan.", "Wilt u"),
}


@pytest.mark.parametrize("language", SAID)
def test_each_kind_of_word_in_each_language(language):
    agreement, murmur, stop, closing, broken, whole, question = said = SAID[language]

    def those(test):
        return [text for text in said if test(text, language)]

    assert those(words.is_aside) == [agreement, murmur]
    assert those(words.is_answer) == [text for text in said if text != murmur]
    assert those(words.is_stop) == [stop]
    assert closing in those(words.is_finished) and whole not in those(words.is_finished)
    assert broken in those(words.leads_on) and not {agreement, whole, closing} & set(those(words.leads_on))
    assert those(words.is_question) == [question]


@pytest.mark.parametrize("language", [*LANGUAGES, "ja"])
def test_some_murmurs_are_the_same_everywhere_and_every_table_is_sound(language):
    assert words.is_aside("Mm-hmm, OK.", language) and not words.leads_on("Mm-hmm.", language)
    for kind in Vocabulary._fields:
        assert not re.fullmatch(words.pattern(language, kind), "")


@pytest.mark.parametrize("text", ["Stop at the bank.", "Don't stop.", "No.", "Please.", "Wait, make it two.", ""])
def test_what_is_not_only_a_stop(text):
    assert not words.is_stop(text)


@pytest.mark.parametrize(
    ("text", "asks"),
    [
        ("Fine. Shall I book it?", True),
        ('He asked, "why?" 🙂', True),
        ("Really?!", True),
        ("Fine. Shall I book", True),
        ("何時ですか？", True),
        ("Why? Because it is late.", False),
        ("What a day!", False),
        ("It is booked for", False),
        ("", False),
    ],
)
def test_questions(text, asks):
    assert words.is_question(text) == asks


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("A large, dark-roast coffee.", "a large dark roast coffee?", True),
        ("It’s Café (coughs)", "it's cafe\u0301", True),
        ("A 12-ounce cup", "a 12 ounce cup", True),
        ("A large coffee", "A large coffee please", False),
        ("Add 1.5", "Add 1, 5", False),
        ("Set it to -5", "Set it to 5", False),
    ],
)
def test_same_words(first, second, same):
    assert words.same_words(first, second) == same
