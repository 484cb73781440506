"""Ways to cut text into tokens, and to drop or change some of them."""

from analytics.text.filters import FilteredTokenizer, StopWords, TokenFilter
from analytics.text.tokenizers import RegexTokenizer, Tokenizer, WhitespaceTokenizer, WordTokenizer

__all__ = [
    "FilteredTokenizer",
    "RegexTokenizer",
    "StopWords",
    "TokenFilter",
    "Tokenizer",
    "WhitespaceTokenizer",
    "WordTokenizer",
]
