"""What a text's script and language say about its words, and about the model it needs."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

# Thai, Lao, Myanmar, Khmer, kana and Chinese characters: scripts that put no spaces between words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
# A word is two such characters on average, or else a run between spaces that holds a letter.
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\W\d_][^\s{UNSPACED}]*")
_LETTER = re.compile(r"[^\W\d_]")
# From Greek to Hangul, and the rarer Chinese characters; not Latin with accents, symbols, or styled Latin letters.
_OTHER_SCRIPT = re.compile(
    r"(?=[^\W\d_])[\u0370-\u1cff\u1f00-\u1fff\u2d00-\ud7ff\uf900-\ufaff\ufb1d-\ufefc\uff66-\uffdc\U00020000-\U0003ffff]"
)
# By bytes of UTF-8, counting a Chinese character as three letters: "iPhone坏了" passes, "α particles" does not.
SCRIPT_SHARE = 1 / 3

# A column needs the multilingual model if this share of its texts is in another script, which an English model cannot
# read at all, or if the larger share is in another language: the identifier misjudges up to 2% of short English texts.
OTHER_SCRIPT_ROWS = 0.01
OTHER_LANGUAGE_ROWS = 0.05
# Misjudged texts scatter over many languages, while a real minority shares one.
FEWEST_IN_A_LANGUAGE = 3
LANGUAGE_SAMPLE, LANGUAGE_CHARACTERS = 1_000, 500
# The identifier's probability for its first choice among 139 languages; names and codes stay below this.
LANGUAGE_CONFIDENCE = 0.3


def count_words(text: str) -> int:
    """About how many words `text` has, in any script."""
    return len(_WORD.findall(text))


def in_other_script(text: str) -> bool:
    """Whether much of `text` is in letters that are not Latin."""
    if text.isascii() or not (other := "".join(_OTHER_SCRIPT.findall(text))):
        return False
    return len(other.encode()) >= SCRIPT_SHARE * len("".join(_LETTER.findall(text)).encode())


def why_not_english(texts: Sequence[str]) -> str:
    """Why these texts, none of them empty, need a multilingual model; empty if they do not."""
    picks = np.random.default_rng(0).permutation(len(texts))[:LANGUAGE_SAMPLE]
    sample = [texts[row][:LANGUAGE_CHARACTERS] for row in picks]
    if (share := sum(map(in_other_script, sample)) / len(sample)) >= OTHER_SCRIPT_ROWS:
        return f"{share:.0%} of the texts are not in Latin letters"
    guesses = map(_identifier().classify, sample)
    # zxx is the code for "no language".
    others = Counter(code for code, chance in guesses if code not in ("en", "zxx") and chance >= LANGUAGE_CONFIDENCE)
    share = others.total() / len(sample)
    for code, count in others.most_common(1):
        if share >= 0.5 or (share >= OTHER_LANGUAGE_ROWS and count >= FEWEST_IN_A_LANGUAGE):
            return f"{share:.0%} of the texts are not English (mostly {code!r})"
    return ""


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
