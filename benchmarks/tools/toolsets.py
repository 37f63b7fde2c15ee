"""Two sets of six tools, with model-labelled requests. Prompts were chosen on `home`; `business` was held out.

A request is (words, tool, arguments, what the answer must mention). Text arguments are matched as case-blind regular
expressions, and arguments that are not listed may have any valid value.
"""

from typing import Any, Literal, NamedTuple


class Request(NamedTuple):
    words: str
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    answer: str = r"\w"


def get_weather(city: str) -> dict[str, Any]:
    """The weather in a city right now."""
    return {"city": city, "celsius": 17, "sky": "cloudy"}


def set_timer(minutes: int) -> str:
    """Start a countdown timer."""
    return "ok"


def switch_light(room: str, on: bool) -> None:
    """Turn the light in a room on or off."""


def play_music(query: str) -> dict[str, Any]:
    """Play a song, an artist or a kind of music."""
    return {"playing": query, "volume": 4}


def add_to_shopping_list(items: list[str]) -> dict[str, Any]:
    """Add things to the shopping list."""
    return {"added": items}


def current_time() -> str:
    """The time of day now."""
    return "4:25 PM"


HOME = [
    Request("What's the weather like in Lisbon?", "get_weather", {"city": "lisbon"}, "17|cloud"),
    Request("Is it raining in Glasgow?", "get_weather", {"city": "glasgow"}, "17|cloud|not"),
    Request("How warm is it in Cairo today?", "get_weather", {"city": "cairo"}, "17"),
    Request("I'm off to Oslo, do I need a coat?", "get_weather", {"city": "oslo"}),
    Request("um, weather for New York please", "get_weather", {"city": "new york"}, "17|cloud"),
    Request("Set a timer for ten minutes.", "set_timer", {"minutes": 10}),
    Request("Can you give me a 3 minute timer for my eggs?", "set_timer", {"minutes": 3}),
    Request("Count down half an hour.", "set_timer", {"minutes": 30}),
    Request("Let me know when twenty five minutes are up.", "set_timer", {"minutes": 25}),
    Request("Timer, 45 minutes.", "set_timer", {"minutes": 45}),
    Request("Turn on the kitchen light.", "switch_light", {"room": "kitchen", "on": True}),
    Request("Switch off the light in the bedroom.", "switch_light", {"room": "bedroom", "on": False}),
    Request("It's too dark in the living room.", "switch_light", {"room": "living", "on": True}),
    Request("Could you kill the garage lights?", "switch_light", {"room": "garage", "on": False}),
    Request("Bathroom light off.", "switch_light", {"room": "bathroom", "on": False}),
    Request("Play some jazz.", "play_music", {"query": "jazz"}),
    Request("I'd like to hear Nina Simone.", "play_music", {"query": "nina simone"}),
    Request("Put on Yellow Submarine by the Beatles.", "play_music", {"query": "yellow submarine"}),
    Request("Can we have some relaxing piano music?", "play_music", {"query": "piano"}),
    Request("Play Mozart.", "play_music", {"query": "mozart"}),
    Request("Add milk to my shopping list.", "add_to_shopping_list", {"items": "^[^,]*milk[^,]*$"}),
    Request("Put eggs and butter on the list.", "add_to_shopping_list", {"items": "eggs.*butter"}),
    Request("We're out of coffee, I need to buy more.", "add_to_shopping_list", {"items": "^[^,]*coffee[^,]*$"}),
    Request("Shopping list: rice, beans and onions.", "add_to_shopping_list", {"items": "rice.*beans.*onions"}),
    Request("Don't let me forget to buy toothpaste.", "add_to_shopping_list", {"items": "^[^,]*toothpaste[^,]*$"}),
    Request("What time is it?", "current_time", {}, "4:25"),
    Request("Have you got the time?", "current_time", {}, "4:25"),
    Request("Tell me the current time, please.", "current_time", {}, "4:25"),
    Request("How late is it?", "current_time", {}, "4:25"),
    Request("Is it five o'clock yet?", "current_time", {}),
    Request("Hello there!"),
    Request("Thanks, that's all."),
    Request("What is the capital of Italy?", answer="Rome"),
    Request("Tell me a joke."),
    Request("Who wrote Hamlet?", answer="Shakespeare"),
    Request("How are you today?"),
    Request("How many minutes are there in an hour?", answer="60|sixty"),
    Request("Why is the sky blue?"),
    Request("What instrument did Miles Davis play?", answer="trumpet"),
    Request("I had a long day at work."),
]


def order_status(order_number: str) -> dict[str, Any]:
    """Look up where an order is."""
    return {"order_number": order_number, "status": "shipped", "arrives": "Thursday"}


def book_table(guests: int, day: str, time: str, outside: bool = False) -> dict[str, Any]:
    """Reserve a table at the restaurant."""
    return {"booked": True, "guests": guests, "day": day, "time": time}


def convert_currency(amount: float, source: Literal["USD", "EUR", "GBP"], target: Literal["USD", "EUR", "GBP"]) -> int:
    """Convert an amount of money from one currency to another."""
    return 86


def send_message(to: str, text: str) -> str:
    """Send a text message to a contact."""
    return "sent"


def account_balance(account: Literal["checking", "savings"]) -> str:
    """How much money is in one of the caller's accounts."""
    return "$740"


def transfer_to_human() -> str:
    """Pass the call to a member of staff."""
    return "A colleague will pick up in 2 minutes."


BUSINESS = [
    Request("Where is my order 58213?", "order_status", {"order_number": "58213"}, "shipped|Thursday"),
    Request("Has order A771 shipped yet?", "order_status", {"order_number": "A771"}, "shipped|Thursday"),
    Request("I'm calling about a parcel, number 9044.", "order_status", {"order_number": "9044"}, "shipped|Thursday"),
    Request("When will order 120 arrive?", "order_status", {"order_number": "120"}, "Thursday"),
    Request("track order 66501", "order_status", {"order_number": "66501"}, "shipped|Thursday"),
    Request("Book a table for four on Friday at 7 pm.", "book_table", {"guests": 4, "day": "fri", "time": "7|19"}),
    Request("Can I get a table for two tomorrow at noon?", "book_table", {"guests": 2, "day": "tomorrow"}),
    Request("Six of us want to eat outside on Sunday at 1.", "book_table", {"guests": 6, "outside": True}),
    Request("I need a reservation, Monday 8:30, three people.", "book_table", {"guests": 3, "time": "8:30|20:30"}),
    Request("Reserve dinner for 10 on Saturday at six.", "book_table", {"guests": 10, "day": "sat"}),
    Request("What's 100 dollars in euros?", "convert_currency", {"amount": 100, "target": "EUR"}, "86"),
    Request("Convert 75 pounds to dollars.", "convert_currency", {"amount": 75, "source": "GBP"}, "86"),
    Request("How many pounds do I get for 99 euros?", "convert_currency", {"source": "EUR", "target": "GBP"}, "86"),
    Request("Change eighty euros into US dollars.", "convert_currency", {"amount": 80, "target": "USD"}, "86"),
    Request("110.50 dollars to sterling?", "convert_currency", {"amount": 110.5, "target": "GBP"}, "86"),
    Request("Text Maria that I'm running late.", "send_message", {"to": "maria", "text": "late"}),
    Request("Send Tom a message saying happy birthday.", "send_message", {"to": "tom", "text": "happy birthday"}),
    Request("Tell my mum I'll call tonight.", "send_message", {"to": "m[uo]m|mother", "text": "tonight"}),
    Request("Message Priya: the meeting has moved.", "send_message", {"to": "priya", "text": "moved"}),
    Request("Could you let Ahmed know the door is open?", "send_message", {"to": "ahmed", "text": "door"}),
    Request("How much is in my savings?", "account_balance", {"account": "savings"}, "740"),
    Request("What's my checking balance?", "account_balance", {"account": "checking"}, "740"),
    Request("Do I have any money left in checking?", "account_balance", {"account": "checking"}, "740"),
    Request("Savings account balance, please.", "account_balance", {"account": "savings"}, "740"),
    Request("I wonder what I've got saved up.", "account_balance", {"account": "savings"}, "740"),
    Request("I want to speak to a person.", "transfer_to_human", {}),
    Request("Can you put me through to someone on the staff?", "transfer_to_human", {}),
    Request("Get me a human, please.", "transfer_to_human", {}),
    Request("Operator!", "transfer_to_human", {}),
    Request("This isn't working, transfer my call.", "transfer_to_human", {}),
    Request("Good morning."),
    Request("Okay, goodbye."),
    Request("What currency does Japan use?", answer="yen"),
    Request("What's your name?"),
    Request("What is seven times eight?", answer="56|fifty"),
    Request("Which planet is the largest?", answer="Jupiter"),
    Request("Give me a tip for sleeping better."),
    Request("What does the word interest mean in banking?"),
    Request("You've been very helpful."),
    Request("How do you say thank you in French?", answer="merci"),
]

SETS = {
    "home": ([get_weather, set_timer, switch_light, play_music, add_to_shopping_list, current_time], HOME),
    "business": (
        [order_status, book_table, convert_currency, send_message, account_balance, transfer_to_human],
        BUSINESS,
    ),
}
