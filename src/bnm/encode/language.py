"""What a text's script says about its words, and about the model it needs."""

import re

# Thai, Lao, Myanmar, Khmer, kana and Chinese characters: scripts that put no spaces between words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
# A word is two such characters on average, or else a run between spaces that holds a letter.
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\W\d_][^\s{UNSPACED}]*")


def count_words(text: str) -> int:
    """About how many words `text` has, in any script."""
    return len(_WORD.findall(text))
