import pytest

from firstword.agent import FirstwordError
from firstword.agent.profile.prompts import read_prompts

PROMPTS = ["Hello, who is it?", "Un café"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "Hello, who is it?\r\n\r\n  Un café \r\n"),
        ("a.txt", "id\tprompt\n1\tHello, who is it?\n2\tUn café\n"),
        ("a.csv", 'id,Prompt ,topic\n1,"Hello, who is it?",x\n,,\n2,Un café,y\n'),
        ("a.csv", "sep=;\nPrompts\n\nid;User question;\n1;Hello, who is it?;\n2;Un café;\n"),
        ("a.csv", "prompt\nHello, who is it?\nUn café"),
        ("a.csv", '"Hello, who is it?"\nUn café\n'),
        ("a.csv", "```csv\nHello, who is it?\nUn café\n```\n"),
        ("a.jsonl", '{"id": 1, "prompt": "Hello, who is it?"}\n\n"Un café"\n'),
        ("a.json", '[\n {"text": "Hello, who is it?"},\n {"text": "Un café"}\n]'),
        (
            "a",
            '{"messages": [{"role": "system", "content": "x"}, {"role": "user", "content": "Hello, who is it?"}]}\n'
            '{"Question": "Un café"}',
        ),
    ],
)
def test_files_open_as_people_save_them(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert read_prompts(tmp_path / name) == PROMPTS


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("a.txt", " \n", "is empty"),
        ("a.csv", "id,prompt\n", "is empty"),
        ("a.csv", "id,topic\n1,tea\n", "none is named prompt"),
        ("a.csv", "prompt,topic\nHello, you,chat\n", "line 2 .* more cells"),
        ("a.jsonl", '{"prompt": "Hi"}\n{"prompt": "H', "line 2 .* not valid JSON"),
        ("a.jsonl", '{"id": 1}', "line 1 .* holds no prompt"),
    ],
)
def test_a_file_that_cannot_be_understood_says_why(tmp_path, name, text, says):
    (tmp_path / name).write_text(text)
    with pytest.raises(FirstwordError, match=says):
        read_prompts(tmp_path / name)
