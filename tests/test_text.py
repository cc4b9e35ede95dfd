from hypothesis import given
from hypothesis import strategies as st
from plugins.scripted.plugin import START, Bytes

from crossfade.worker.text import Detokenizer, StopStrings


class SentencePieceLike(Bytes):
    """Drops the space at the start of whatever it decodes."""

    def decode(self, tokens):
        return super().decode(tokens).removeprefix(" ")


def stream(tokenizer, tokens, **options):
    detokenizer = Detokenizer(tokenizer, **options)
    return [*map(detokenizer.push, tokens), detokenizer.flush()]


def test_split_characters_arrive_once_and_whole():
    for text in ("ok 🦊", "龘和鱻"):
        assert list(filter(None, stream(Bytes(), text.encode()))) == list(text)


@given(
    st.lists(st.sampled_from([*"a 🦊龘\ufffd".encode(), START])),
    st.sampled_from([Bytes(), SentencePieceLike()]),
)
def test_streamed_text_equals_unstreamed(tokens, tokenizer):
    assert "".join(stream(tokenizer, tokens)) == tokenizer.decode(tokens)


def test_only_the_first_space_of_a_transcript_reply_goes():
    assert "".join(stream(Bytes(), b"  a b", strip_space=True)) == " a b"


def test_a_client_never_sees_part_of_a_stop_string():
    stops = StopStrings(["zzz", "END!"])
    assert [stops.push(piece) for piece in ("Hello ", "EN", "D!", "more")] == ["Hello ", "", "", ""]
    assert stops.found


@given(st.lists(st.text("abc", max_size=4)), st.lists(st.text("abc", min_size=1, max_size=4), max_size=3))
def test_stop_strings_cut_at_one_place_however_the_text_is_split(pieces, strings):
    text = expected = "".join(pieces)
    for end in range(len(text) + 1):
        if lengths := [len(string) for string in strings if text[:end].endswith(string)]:
            expected = text[: end - max(lengths)]
            break
    stops = StopStrings(strings)
    assert "".join(map(stops.push, pieces)) + stops.flush() == expected
