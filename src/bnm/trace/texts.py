"""Issues' and commits' texts as TF-IDF rows, and the cosines between them."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from bnm.encode.language import UNSPACED
from bnm.graph.threads import blocks, in_parallel
from bnm.learn.selection import rank_in_class

# Past this many characters a text is a log or a stack trace, and past this many files a commit is a mass edit.
LONGEST_TEXT, MOST_FILES = 4000, 100
# Letters in a piece of a word. Pieces match abbreviations, misspellings and words run together.
PIECE = 3
# A word of the title counts as this many of the body.
TITLE_WEIGHT = 3
# Words kept for each file, so that a file which every commit touches does not fill memory.
FILE_WORDS = 60
# Pairs, and texts, handled at a time. It bounds memory.
PAIRS, TEXTS = 20_000, 5_000


@dataclass(frozen=True)
class Cosine:
    """Rows of two sides over the same terms, whose products are similarities."""

    left: sp.csr_array
    right: sp.csr_array

    def __call__(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The similarity (n,) of each pair of rows."""
        parts = in_parallel(
            lambda part: (self.left[left[part]] * self.right[right[part]]).sum(axis=1), blocks(len(left), PAIRS)
        )
        return np.concatenate([np.zeros(0, np.float32), *parts])

    def grid(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The similarity (left, right) of every row to every row."""
        return (self.right[right] @ self.left[left].T).toarray().T


def words(text: pl.Expr) -> pl.Expr:
    """Identifiers and paths cut into stemmed words; pairs of characters where a script has no spaces."""
    text = text.str.normalize("NFKC").str.replace_all(r"(\p{Ll})(\p{Lu})|(\p{Lu})(\p{Lu}\p{Ll})", "$1$3 $2$4")
    # Each unspaced character is written twice, around a space, which leaves every overlapping pair as a word.
    text = text.str.to_lowercase().str.replace_all("_", " ").str.replace_all(f"([{UNSPACED}])", "$1 $1")
    text = text.str.replace_all(r"([a-z]{3}?)(?:ions?|ings?|ed|es|e|s)\b", "$1")
    return text.str.extract_all(rf"[{UNSPACED}]{{1,2}}|[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+|\d+(?:\.\d+)*")


def phrases(text: pl.Expr) -> pl.Expr:
    """Each word with the next."""
    return words(text).list.eval((pl.element() + " " + pl.element().shift(-1)).drop_nulls())


def pieces(text: pl.Expr) -> pl.Expr:
    """Every run of PIECE characters."""
    text = (" " + text + " ").str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\W_]+", " ")
    return pl.concat_list(text.str.slice(start).str.extract_all("." * PIECE) for start in range(PIECE))


def counts(terms: pl.Expr, *texts: pl.Series) -> list[sp.csr_array]:
    """How often each term is in each text, with the same columns for all `texts`. `terms` cuts the column `text`."""
    frame = pl.concat([text.alias("text") for text in texts]).to_frame().with_row_index()
    hashed = [
        part.select("index", term=terms).explode("term").drop_nulls().select("index", pl.col("term").hash())
        for part in frame.iter_slices(TEXTS)
    ]
    found = pl.concat(hashed).select("index", pl.col("term").rank("dense") - 1)
    rows, columns = found["index"].to_numpy().astype(np.int32), found["term"].to_numpy().astype(np.int32)
    shape = frame.height, columns.max(initial=0) + 1
    matrix = sp.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)
    ends = np.cumsum([len(text) for text in texts])
    return [matrix[end - len(text) : end] for text, end in zip(texts, ends, strict=True)]


def weighted(corpus: list[sp.csr_array], *matrices: sp.csr_array) -> list[sp.csr_array]:
    """Unit rows of (1 + log count) × idf, with idf = log((1 + texts) / (0.5 + texts with the term)) in `corpus`."""
    spread = sum(np.bincount(part.indices, minlength=part.shape[1]) for part in corpus)
    idf = np.log((1 + sum(part.shape[0] for part in corpus)) / (0.5 + spread)).astype(np.float32)
    return [
        normalize(sp.csr_array(((1 + np.log(one.data)) * idf[one.indices], one.indices, one.indptr), one.shape))
        for one in matrices
    ]


def _file_words(touched: sp.csr_array, subjects: sp.csr_array) -> sp.csr_array:
    """For each commit, the words that the project's commits use for its files."""
    used = (touched.T @ subjects).tocoo()
    kept = rank_in_class(used.row, -used.data) < FILE_WORDS
    used = sp.csr_array((used.data[kept], (used.row[kept], used.col[kept])), used.shape)
    return normalize(touched @ normalize(used))


def similarities(commits: pl.DataFrame, issues: pl.DataFrame) -> tuple[dict[str, Cosine], dict[str, Cosine]]:
    """By name, the similarities of a commit to an issue, and those of two commits or two issues."""
    message, title, body = (one.str.head(LONGEST_TEXT) for one in (commits["text"], issues["title"], issues["body"]))
    subject = message.str.extract(r"^\W*(.{0,200})").fill_null("")
    paths = commits["files"].list.head(MOST_FILES)
    names = paths.list.eval(pl.element().str.replace(r".*/", "").str.replace(r"\.\w+$", "")).list.join(" ")
    text = pl.col("text")

    in_message, in_subject, in_names, in_paths, in_title, in_body = counts(
        words(text), message, subject, names, paths.list.join(" "), title, body
    )
    in_issue = TITLE_WEIGHT * in_title + in_body
    said, first, titled, told, whole = weighted(
        [in_message, in_issue], in_message, in_subject, in_title, in_body, in_issue
    )
    # Words such as "src" are rare in prose but in every path, so paths have an idf of their own.
    named, filed, filed_title, filed_whole = weighted([in_paths, in_issue], in_names, in_paths, in_title, in_issue)
    lettered, paired = counts(pieces(text), subject, title), counts(phrases(text), message, title + " " + body)
    files = counts(text, paths)
    (touched,) = weighted(files, *files)
    across = {
        "words": Cosine(said, whole),
        "subject": Cosine(first, titled),
        "body": Cosine(said, told),
        "letters": Cosine(*weighted(lettered, *lettered)),
        "phrases": Cosine(*weighted(paired, *paired)),
        "title covered": Cosine(said.sign(), titled.power(2)),
        "subject covered": Cosine(first.power(2), whole.sign()),
        "file names": Cosine(named, filed_whole),
        "title in paths": Cosine(filed.sign(), filed_title.power(2)),
        "file history": Cosine(_file_words(touched, first), whole),
    }
    return across, {"message": Cosine(said, said), "files": Cosine(touched, touched), "title": Cosine(titled, titled)}
