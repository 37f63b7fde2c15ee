"""The words that matter for taking turns, in each language. An entry is a regular expression over lower-case words."""

from typing import NamedTuple


class Vocabulary(NamedTuple):
    """Each field is a list with commas between its entries."""

    hesitations: str = ""
    agreements: str = ""
    """Murmurs that mean "yes" after a question."""
    murmurs: str = ""
    """What else a listener says to show that they are listening."""
    leading_on: str = ""
    """Words that hardly ever end a thought."""
    closings: str = ""
    """Words that seldom do anything else."""
    commands: str = ""
    """Whole requests. Not "yes", "no" or "hello", which people often follow with a pause and more."""
    stops: str = ""
    courtesies: str = ""
    """What may stand beside a stop word."""
    question_words: str = ""
    digits: str = ""
    tens: str = ""
    """Numbers of two digits. Transcribers nearly always write them as figures."""
    symbols: str = ""
    """How the marks in a code or an address are said."""
    codes: str = ""
    """What people read out in groups."""


ANY_LANGUAGE = Vocabulary(
    hesitations="u+h+m*, u+mm+, a+h+, h+m+, mm+",
    agreements="m+h+m+, m+ h+m+, u+h+ h+u+h+, aha, ok, okay",
    murmurs="h+u+h+, (?:ha ?)+, o+h+, ahem, cough(?:s|ing)?, wow",
    stops="stop",
    codes="pin, iban",
)

LANGUAGES = {
    "en": Vocabulary(
        hesitations="u+[hm]+, e+r+m?",
        agreements="yeah, yep, yup, right, all right, alright, sure, cool, go on",
        murmurs="nice, i see, got it",
        leading_on="""and, or, but, because, cause, if, unless, whether, although, while, than, nor, plus,
            a, an, the, my, your, our, their, its, every, very, such,
            of, to, for, with, from, at, into, onto, between, during, without, until, as, via, versus,
            i, i'm, i'd, i'll, i've, we're, we'd, we'll, we've, you're, they're, it's, that's, there's, what's, let's,
            (?:can|could|would|will) you, i (?:want|need|think|mean|was|wonder), i'd like, tell me, let me see,
            (?:can|could|may) i (?:have|get), i would like, (?:give|get) me, (?:name|number|code|address) is""",
        # Not "bye" alone, which is what Whisper often makes of "I" and a pause.
        closings="thanks, thank you, (?<= )bye, goodbye, good night, that's all, that's it, never mind",
        commands="stop, stop it, cancel, continue, go on, go ahead, yes please",
        stops="""stop (?:it|that|talking), wait, hold on, hang on, (?:be )?quiet, shut up, (?:that's )?enough,
            cancel(?: that)?, never mind, forget it, pause, sh+""",
        courtesies="please, no, hey, just, now, thanks, thank you, a (?:moment|second|minute)",
        question_words="""who, whose, what(?:'s)?, when, where, why, which, how, do, does, did, is, are, was, were,
            can, could, would, will, shall, should, may, have you""",
        digits="zero, oh, one, two, three, four, five, six, seven, eight, nine, double, triple",
        tens="ten, eleven, twelve, (?:twen|thir|fou?r|fif|six|seven|eigh|nine)(?:teen|ty)",
        symbols="dot, dash, hyphen, underscore, slash, at sign",
        codes="""numbers?(?! of), (?:post|zip|pass)?code, (?:tele)?phone, mobile, card, account, reference, digits,
            password, zip, plate, serial, id, spell(?:ed|t|ing)?""",
    ),
    "es": Vocabulary(
        hesitations="e+h+m*, e+m+",
        agreements="sí, si, ajá, vale, claro, bueno, dale, de acuerdo, está bien, exacto, perfecto",
        murmurs="ya, ya veo, entiendo, bien, vaya",
        leading_on="""y, e, o, u, pero, porque, aunque, que, ni, el, la, los, las, un, unos, unas, mi, mis, tu, tus, su,
            sus, a, al, de, del, en, con, sin, por, para, entre, desde, hasta, muy, pues, o sea, quisiera,
            me gustaría""",
        closings="gracias, adiós, hasta luego, eso es todo, nada más",
        commands="para, basta, cancela, continúa, sigue, adelante, sí por favor",
        stops="para, pare, basta, alto, espera, espere, cállate, silencio, detente, cancela, un momento, olvídalo",
        courtesies="por favor, no, oye, gracias",
        question_words="qué, quién, cuándo, dónde, cómo, cuál(?:es)?, cuánt[oa]s?, por qué",
        digits="cero, uno, dos, tres, cuatro, cinco, seis, siete, ocho, nueve",
        symbols="punto, guion, guión, guion bajo, arroba, barra",
        codes="número, código, teléfono, móvil, celular, tarjeta, cuenta, referencia, contraseña, dni",
    ),
    "fr": Vocabulary(
        hesitations="h?e+u+h*, ben, bah",
        agreements="oui, ouais, ouaip, d'accord, bien sûr, volontiers, entendu, très bien, ça marche, tout à fait",
        murmurs="je vois, ah bon, bon, voilà, super",
        leading_on="""et, ou, mais, parce que, car, que, ni, la, les, une, des, du, mon, ma, mes, ton, ta, tes, votre,
            vos, notre, à, au, aux, de, dans, avec, sans, pour, par, sur, chez, entre, très, je, j'ai, c'est,
            je voudrais""",
        closings="merci(?: beaucoup)?, au revoir, c'est tout, bonne nuit",
        commands="stop, arrête, arrêtez, annule, continue, continuez, vas y, allez y",
        stops="arrête, arrêtez, attends, attendez, tais toi, silence, ça suffit, assez, annule, un instant, chut",
        courtesies="s'il (?:te|vous) plaît, non, merci",
        question_words="qui, quand, où, comment, pourquoi, combien, quel(?:le)?s?, est ce, qu'est ce, \\w+ez vous",
        digits="zéro, un, deux, trois, quatre, cinq, six, sept, huit, neuf",
        symbols="point, tiret, tiret bas, arobase, barre",
        codes="numéro, code, téléphone, portable, carte, compte, référence, mot de passe",
    ),
    "de": Vocabulary(
        hesitations="ä+h*m*, ö+h+m*, e+h+m+",
        agreements="ja, jo, jep, klar, alles klar, genau, gut, gerne?, richtig, stimmt, sicher, in ordnung",
        murmurs="ach so, achso, verstehe, super",
        # Not "an", "auf" or "mit", which end many sentences as parts of a verb.
        leading_on="""und, oder, aber, weil, dass, wenn, ob, sondern, obwohl, als, der, die, dem, den, des, eine[mnrs]?,
            meine?[mnrs]?, für, von, vom, zum, zur, im, am, ins, beim, ohne, zwischen, bis, ich möchte,
            ich hätte gerne?""",
        closings="""danke(?: schön)?, dankeschön, vielen dank, tschüss, auf wieder(?:sehen|hören), das war's,
            das ist alles""",
        commands="stopp?, halt, abbrechen, weiter, ja bitte",
        stops="""stopp, halt, warte, warten sie, moment, hör auf, aufhören, ruhe, sei still, genug, das reicht,
            abbrechen""",
        courtesies="bitte, nein, mal, kurz, danke",
        question_words="wer, was, wann, wo, wohin, woher, wie, warum, welche[mnrs]?, (?:möchten|haben|können|sind) sie",
        digits="null, eins, zwei, zwo, drei, vier, fünf, sechs, sieben, acht, neun",
        symbols="punkt, strich, bindestrich, unterstrich, minus, schrägstrich",
        codes="\\w*nummer, \\w*code, postleitzahl, telefon, konto, passwort, kennzeichen",
    ),
    "ru": Vocabulary(
        hesitations="э+м*, х?м+, ну",
        agreements="да, ага, угу, хорошо, ладно, конечно, ок, окей, давай(?:те)?, верно, точно",
        murmurs="понятно, ясно, так, понял, поняла, ого",
        leading_on="""и, а, но, или, потому что, чтобы, если, хотя, в, на, с, со, к, по, из, от, до, для, без, у, о, об,
            про, за, между, я хочу, мне нужно""",
        closings="спасибо(?: большое)?, до свидания, это все",
        commands="стоп, хватит, отмена, продолжай(?:те)?, дальше, да пожалуйста",
        stops="стоп, стой(?:те)?, хватит, подожди(?:те)?, погоди(?:те)?, замолчи, тихо, достаточно, отмена, остановись",
        courtesies="пожалуйста, нет, все, спасибо",
        question_words="кто, что, когда, где, куда, откуда, как, почему, зачем, сколько, как(?:ой|ая|ое|ие), \\w+ ли",
        digits="ноль, нуль, один, два, три, четыре, пять, шесть, семь, восемь, девять",
        symbols="точка, тире, дефис, подчеркивание, собака, собачка",
        codes="номер\\w*, код\\w?, телефон\\w*, карт[аыу], счет\\w?, индекс, пароль",
    ),
    "pl": Vocabulary(
        hesitations="yy+m*, e+h*m+, ee+",
        agreements="tak, no, no tak, dobrze, dobra, jasne, okej, pewnie, zgoda, oczywiście, właśnie, yhm",
        murmurs="rozumiem, super",
        leading_on="""i, a, ale, albo, lub, oraz, bo, że, żeby, jeśli, ponieważ, czy, w, we, na, z, ze, do, od, dla,
            bez, o, po, przy, przez, między, chciał[a]?bym""",
        closings="dziękuję(?: bardzo)?, dzięki, do widzenia, dobranoc, to wszystko",
        commands="stop, przestań, anuluj, kontynuuj, dalej, tak proszę, tak poproszę",
        stops="przestań, stój, czekaj, poczekaj, zaczekaj, cisza, cicho, dość, wystarczy, anuluj, chwileczkę",
        courtesies="proszę, nie, już, dziękuję",
        question_words="czy, kto, co, kiedy, gdzie, dokąd, jak, dlaczego, ile, jak(?:i|a|ie), któr[yae]",
        digits="zero, jeden, dwa, trzy, cztery, pięć, sześć, siedem, osiem, dziewięć",
        symbols="kropka, myślnik, kreska, podkreślnik, małpa",
        codes="numer\\w*, kod\\w?, telefon\\w*, kart[ayę], kont[oa], pesel, hasło",
    ),
    "it": Vocabulary(
        hesitations="e+h+m*, e+m+",
        agreements="sì, si, certo, va bene, d'accordo, esatto, giusto, perfetto, volentieri",
        murmurs="già, capisco, ho capito, bene, ecco",
        leading_on="""e, ed, o, oppure, ma, che, se, il, lo, la, i, gli, le, un, a, al, alla, alle, di, del, della, da,
            in, nel, con, per, tra, fra, senza, cioè, vorrei""",
        closings="grazie(?: mille)?, arrivederci, buonanotte, è tutto",
        commands="stop, basta, annulla, continua, vai, sì grazie",
        stops="""basta, fermati, ferma, aspetta, aspetti, zitto, zitta, silenzio, annulla, un attimo, un momento,
            smettila""",
        courtesies="per favore, no, così, grazie",
        question_words="chi, cosa, che cosa, quando, dove, come, perché, qual[ei]?, quant[oaie]",
        digits="zero, uno, due, tre, quattro, cinque, sei, sette, otto, nove",
        symbols="punto, trattino, trattino basso, chiocciola, barra",
        codes="numero, codice, telefono, cellulare, carta, cap, targa, password",
    ),
    "pt": Vocabulary(
        hesitations="ã+h*[nm]*, h+u+m+, éé+",
        agreements="sim, é, isso, claro, certo, tá, tá bom, está bem, uhum, aham, pois, beleza, pode ser",
        murmurs="entendi, sei, legal",
        leading_on="""e, ou, mas, porque, que, se, o, a, os, as, uns, umas, ao, à, às, de, do, da, dos, das, em, no, na,
            com, sem, por, para, pra, entre, eu queria, gostaria""",
        closings="obrigad[oa], tchau, adeus, é só isso, só isso",
        commands="para, pare, chega, cancela, continua, continue, sim por favor",
        stops="para, pare, chega, basta, espera, espere, peraí, silêncio, cala a boca, cancela, um momento, esquece",
        courtesies="por favor, não, aí, obrigad[oa]",
        question_words="quem, o que, quando, onde, como, por que, qual, quais, quant[oa]s?",
        digits="zero, um, dois, três, quatro, cinco, seis, meia, sete, oito, nove",
        symbols="ponto, traço, hífen, underline, arroba, barra",
        codes="número, código, telefone, celular, telemóvel, cartão, referência, senha, cpf, cep",
    ),
    "nl": Vocabulary(
        hesitations="e+h+m*, e+u+h*m*",
        agreements="ja, jawel, ja hoor, oké, oke, goed, is goed, prima, zeker, klopt, precies, graag",
        murmurs="ik snap het, juist, mooi",
        leading_on="""en, of, want, omdat, als, hoewel, de, een, mijn, onze, jouw, uw, naar, zonder, tussen, tot,
            ik wil, ik wil graag""",
        closings="bedankt, dank (?:je|u)(?: wel)?, dankjewel, doei, tot ziens, dat was het, dat is alles",
        commands="stop, annuleer, ga door, ga verder, ja graag",
        stops="wacht, hou op, houd op, stil, genoeg, annuleer, laat maar, momentje",
        courtesies="alsjeblieft, alstublieft, nee, even, maar, bedankt",
        question_words="wie, wat, wanneer, waar, waarom, hoe, hoeveel, welke?, (?:wilt|heeft|kunt|bent) u",
        digits="nul, één, een, twee, drie, vier, vijf, zes, zeven, acht, negen",
        symbols="punt, streepje, liggend streepje, apenstaartje",
        codes="\\w*nummer, \\w*code, telefoon, rekening, kenteken, wachtwoord",
    ),
}
