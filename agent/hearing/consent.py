"""Whether an answer is a plain yes. Anything more, such as "yes, but at eight", is not."""

import re

from firstword.agent.hearing import words

YES = {
    "en": "yes|yeah|yep|yup|sure|correct|right|that's (?:right|correct|fine)|go ahead|do it|please do|confirm(?:ed)?"
    "|of course|absolutely|certainly|definitely|perfect|fine|all right|alright|sounds good",
    "es": "sí|si|claro|vale|de acuerdo|correcto|adelante|por supuesto|perfecto",
    "fr": "oui|ouais|d'accord|bien sûr|c'est ça|exact|allez y|vas y|parfait",
    "de": "ja|jawohl|genau|gerne?|richtig|stimmt|in ordnung|natürlich|klar|einverstanden",
    "ru": "да|конечно|верно|хорошо|давай(?:те)?|подтверждаю",
    "pl": "tak|jasne|oczywiście|dobrze|zgadza się|potwierdzam",
    "it": "sì|si|certo|va bene|d'accordo|esatto|perfetto",
    "pt": "sim|claro|certo|pode ser|está bem|com certeza",
    "nl": "ja|graag|klopt|prima|akkoord|zeker|natuurlijk",
    "ar": "نعم|أجل|طبعا|تمام|موافق",
}
COURTESIES = "please|thanks|thank you|por favor|gracias|merci|s'il (?:vous|te) plaît|bitte|danke|пожалуйста|спасибо"
COURTESIES += "|proszę|poproszę|dziękuję|per favore|grazie|obrigad[oa]|alstublieft|dank u|u+[hm]+|oh|well"


def is_yes(text: str, language: str = "en") -> bool:
    yes = rf"\b(?:ok|okay|{YES.get(re.split('[-_]', language)[0].lower(), YES['en'])})\b"
    rest, found = re.subn(yes, "", words.plain(text))
    return bool(found) and "?" not in text and not re.sub(rf"\b(?:{COURTESIES})\b", "", rest).strip()
