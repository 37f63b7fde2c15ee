"""The few things that an agent says without asking the LLM, in the caller's language."""

import re

from firstword.pipeline.errors import FirstwordError

NAMES = ("apology", "still_there", "goodbye", "time_up", "too_long", "busy", "confirm")
# In the order of `NAMES`. They are polite, and none shows the gender of the speaker or of the caller where the
# language allows that. The translations are model-written.
_PHRASES = {
    "en": (
        "Sorry, something went wrong. Please say that again.",
        "Are you still there?",
        "I can't hear you, so I'll hang up now. Goodbye.",
        "We have reached the time limit for this call. Goodbye.",
        "That was longer than I can take in at once, so I'll answer what I have heard.",
        "Sorry, all lines are busy. Please try again later.",
        "Shall I go ahead?",
    ),
    "es": (
        "Lo siento, algo ha salido mal. ¿Puede repetirlo, por favor?",
        "¿Sigue ahí?",
        "No le oigo, así que voy a colgar. Hasta luego.",
        "Hemos llegado al límite de tiempo de esta llamada. Hasta luego.",
        "Es más de lo que puedo escuchar de una vez, así que responderé a lo que he oído.",
        "Lo siento, todas las líneas están ocupadas. Por favor, inténtelo más tarde.",
        "¿Quiere que continúe?",
    ),
    "fr": (
        "Pardon, un problème est survenu. Pouvez-vous répéter, s'il vous plaît ?",
        "Êtes-vous toujours là ?",
        "Je ne vous entends pas, je vais donc raccrocher. Au revoir.",
        "Nous avons atteint la durée maximale de cet appel. Au revoir.",
        "C'est plus que je ne peux écouter en une fois. Je vais répondre à ce que j'ai entendu.",
        "Toutes nos lignes sont occupées. Merci de réessayer plus tard.",
        "Voulez-vous que je continue ?",
    ),
    "de": (
        "Entschuldigung, da ist etwas schiefgegangen. Bitte sagen Sie das noch einmal.",
        "Sind Sie noch da?",
        "Ich höre Sie nicht und lege deshalb jetzt auf. Auf Wiederhören.",
        "Wir haben die Höchstdauer für dieses Gespräch erreicht. Auf Wiederhören.",
        "Das war mehr, als ich auf einmal aufnehmen kann. Ich antworte auf das, was ich gehört habe.",
        "Leider sind alle Leitungen belegt. Bitte versuchen Sie es später noch einmal.",
        "Soll ich fortfahren?",
    ),
    "ru": (
        "Извините, что-то пошло не так. Повторите, пожалуйста.",
        "Вы ещё здесь?",
        "Я вас не слышу, поэтому завершаю звонок. До свидания.",
        "Время этого разговора истекло. До свидания.",
        "Это слишком много за один раз, поэтому я отвечу на то, что удалось услышать.",
        "Извините, все линии заняты. Пожалуйста, попробуйте позже.",
        "Мне продолжить?",
    ),
    "pl": (
        "Przepraszam, coś poszło nie tak. Proszę powtórzyć.",
        "Halo, czy mnie słychać?",
        "Nic nie słyszę, więc się rozłączam. Do widzenia.",
        "Czas tej rozmowy dobiegł końca. Do widzenia.",
        "To za dużo naraz, więc odpowiem na to, co udało mi się usłyszeć.",
        "Przepraszam, wszystkie linie są zajęte. Proszę spróbować później.",
        "Czy mam kontynuować?",
    ),
    "it": (
        "Mi dispiace, qualcosa è andato storto. Può ripetere, per favore?",
        "È ancora in linea?",
        "Non la sento, quindi chiudo la chiamata. Arrivederci.",
        "Abbiamo raggiunto la durata massima di questa chiamata. Arrivederci.",
        "È più di quanto riesca ad ascoltare in una volta, quindi rispondo a quello che ho sentito.",
        "Mi dispiace, tutte le linee sono occupate. Riprovi più tardi, per favore.",
        "Posso procedere?",
    ),
    "pt": (
        "Desculpe, ocorreu um erro. Pode repetir, por favor?",
        "Ainda está aí?",
        "Não consigo ouvir nada, por isso vou desligar. Até logo.",
        "Chegamos ao limite de tempo desta chamada. Até logo.",
        "É mais do que consigo ouvir de uma vez, por isso vou responder ao que ouvi.",
        "Desculpe, todas as linhas estão ocupadas. Por favor, tente mais tarde.",
        "Posso continuar?",
    ),
    "nl": (
        "Sorry, er ging iets mis. Wilt u dat nog een keer zeggen?",
        "Bent u er nog?",
        "Ik hoor u niet, dus ik hang nu op. Tot ziens.",
        "We hebben de maximale duur van dit gesprek bereikt. Tot ziens.",
        "Dat was meer dan ik in één keer kan verwerken, dus ik antwoord op wat ik heb gehoord.",
        "Sorry, alle lijnen zijn bezet. Probeert u het later nog eens.",
        "Zal ik doorgaan?",
    ),
    "ar": (
        "عذرًا، حدث خطأ ما. يرجى إعادة ما قلته.",
        "هل ما زلت معي؟",
        "لا أسمعك، لذلك سأنهي المكالمة الآن. مع السلامة.",
        "لقد انتهى الوقت المحدد لهذه المكالمة. مع السلامة.",
        "هذا أطول مما أستطيع سماعه دفعة واحدة، لذلك سأجيب عما سمعته.",
        "عذرًا، جميع الخطوط مشغولة. يرجى المحاولة لاحقًا.",
        "هل أتابع؟",
    ),
}


def stock_phrase(name: str, language: str | None = "en") -> str:
    """`name` is one of `NAMES`. A language that has no phrases gets the English ones."""
    if name not in NAMES:
        raise FirstwordError(f"there is no stock phrase {name!r}; choose one of {', '.join(NAMES)}")
    base = re.split(r"[-_]", (language or "").strip())[0].lower()
    return _PHRASES.get(base, _PHRASES["en"])[NAMES.index(name)]
