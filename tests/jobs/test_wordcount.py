from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.errors import UsageError
from analytics.testing import run_local
from analytics.text import Tokenizer, WordTokenizer
from modules.wordcount import WordCount


class Commas(Tokenizer):
    def tokenize(self, text):
        return text.split(",")


def counts(job, records, **options):
    return dict(run_local(job, records=records, **options).to_polars().rows())


@pytest.mark.parametrize(
    ("book", "options", "words", "distinct"),
    [
        ("en_alice_11-0.txt", {}, 29_877, 3_109),
        ("en_pride_1342-0.txt", {}, 125_397, 6_703),
        ("fr_candide_4650-8.txt", {"encoding": "latin-1"}, 37_533, 6_589),
        ("hi_kabir.txt", {}, 14_420, 5_163),
        ("ru_pushkin_pikovaya_dama.txt", {}, 7_092, 2_963),
    ],
)
def test_books(shared_data, book, options, words, distinct):
    result = run_local(WordCount(), str(shared_data / "text" / book), **options).to_polars()
    assert result.columns == ["word", "count"]
    assert (result["count"].sum(), result.height) == (words, distinct)


@settings(max_examples=20)
@given(lines=st.lists(st.text("abÉ' \t.", max_size=12), min_size=1, max_size=8), size=st.integers(1, 3))
def test_counts_equal_a_plain_reference(lines, size):
    words = [WordTokenizer().tokenize(line) for line in lines]
    runs = [" ".join(line[n : n + size]) for line in words for n in range(len(line) - size + 1)]
    assert counts(WordCount(ngram=size), lines) == Counter(runs)


def test_wiring_swaps_the_tokenizer():
    wiring = "analytics.text.Tokenizer:analytics.text.WhitespaceTokenizer"
    assert counts(WordCount(), ["Ebb, ebb\tebb"], wiring=wiring) == {"Ebb,": 1, "ebb": 2}


def test_a_tokenizer_with_only_tokenize_may_keep_spaces():
    wiring = f"analytics.text.Tokenizer:{__name__}.Commas"
    assert counts(WordCount(), ["a b,c", "c"], wiring=wiring) == {"a b": 1, "c": 2}


def test_stop_words_go_before_runs_are_made():
    wiring = "analytics.text.TokenFilter+:analytics.text.StopWords(words=['and'])"
    assert counts(WordCount(), ["ebb AND flow"], wiring=wiring) == {"ebb": 1, "flow": 1}
    assert counts(WordCount(ngram=2), ["ebb and flow"], wiring=wiring) == {"ebb flow": 1}


def test_by_counts_each_group_apart():
    rows = [{"id": 1, "body": "ebb ebb"}, {"id": 2, "body": "ebb"}, {"id": 2, "body": None}]
    result = run_local(WordCount(by=["id"]), records=rows).to_polars()
    assert sorted(result.rows()) == [(1, "ebb", 2), (2, "ebb", 1)]


def test_several_text_columns_need_a_choice():
    rows = [{"title": "ebb", "body": "flow"}]
    assert counts(WordCount(column="Body"), rows) == {"flow": 1}
    with pytest.raises(UsageError, match=r'--column NAME.*"title", "body"'):
        counts(WordCount(), rows)


def test_a_run_has_at_least_one_word():
    with pytest.raises(UsageError, match="--ngram: got 0"):
        counts(WordCount(ngram=0), ["ebb"])
