"""Abbreviations, by what their full stop can mean. All languages share them, as `sentences` is given none."""

from firstword.pipeline.text.cursor import Vocabulary

# These lead into another word, so their stop never ends a sentence.
TITLES = Vocabulary(
    "mr mrs ms mx messrs prof rev fr hon gov sen rep pres gen col maj capt lt sgt cpl adm cmdr det supt mt ft dr st "
    "sra srta dra dña lic ing av avda mme mlle mgr hr sig dott avv dhr mevr"
)
LEADS_ON = Vocabulary(
    "e.g i.e vs cf viz approx esp incl excl a.k.a vol vols bzw ggf evtl vgl z.b d.h inkl zzgl p.ej aprox "
    "np tzw tzn tj m.in ul św inż płk doc "
    "проф акад доц ул пер просп св тов гр напр т.е т.к т.н вул "
    "δρ καθ αγ π.χ κα "
    "डॉ डा प्रो श्री श्रीमती सुश्री कु पं स्व सौ रु ई ए बी सी डी एफ एच जे के एल एम एन पी आर एस टी वी "
    "ড ডা ডাঃ মো মোঃ প্রফ திரு திருமதி டாக் డా ಡಾ ഡോ ડૉ ડો પ્રો ਡਾ ਪ੍ਰੋ ดร ศ รศ ผศ นพ น.ส "
    "د أ أ.د پروف פרופ דר"
)
# These lead into a name unless a number comes first: "г. Казань", but "в 2020 г. Он".
BEFORE_NAME = Vocabulary("г им пос пл обл κ")
# These are abbreviations only before a number. Elsewhere most are ordinary words.
BEFORE_NUMBER = Vocabulary(
    "no nos nr núm fig figs p pp pág vol vols ch chap sec sect art para eq ex ext tel apt ste rm op ver v c ca est "
    "jan feb mar apr jun jul aug sep sept oct nov dec rs n° nº n.º bldg fl flr rte exp "
    "ok godz str env abs д кв стр рис тел ок корп"
)
# These end a sentence when a capital follows.
BEFORE_LOWER_CASE = Vocabulary(
    "etc al usw esq ft lb lbs oz fl tsp tbsp qt pt gal yd yds mi sq cu hr hrs mins secs yr yrs mo mos wk wks doz "
    "avg misc pkg govt dept est jan feb apr jun jul aug sep sept oct nov dec st ct pl cir ter terr trl fl flr bldg "
    "itd itp tys godz zł ok тыс млн млрд руб коп мин сек др гг см шт"
)
UNITS_AFTER_NUMBER = Vocabulary("in min sec kg km cm mm ml mg g m mph am pm")
# These often stand inside a name, so it takes a word that typically opens a sentence to end one.
INSIDE_NAMES = Vocabulary("inc ltd co corp bros jr sr ave blvd rd ln hwy pkwy dept univ assn")
WEEKDAYS = Vocabulary("mon tue tues wed thu thur thurs fri sat sun")
AFTER_A_TIME = Vocabulary(
    "monday tuesday wednesday thursday friday saturday sunday eastern central mountain pacific "
    "et ct pt est edt cst cdt mst mdt pst pdt gmt utc bst cet cest ist jst"
)
MONTHS = Vocabulary("jan feb mar apr may jun jul aug sep sept oct nov dec march april june july august")
GERMAN_MONTHS = Vocabulary("januar jänner februar märz mai juni juli oktober dezember jahrhundert")
GERMAN_ARTICLES = Vocabulary("am im vom zum zur beim der das dem des")
