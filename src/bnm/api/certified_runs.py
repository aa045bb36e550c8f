"""Certificates in a run folder."""

import json
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from bnm.api.certificate import Certificate, fingerprint, prediction_table
from bnm.api.certifying import Audit
from bnm.api.outputs import COLUMNS, read_summary, write_summary
from bnm.errors import InputError
from bnm.io.dataset import Dataset
from bnm.io.label_files import positions_of
from bnm.io.labels import label_key
from bnm.io.options import ReadOptions
from bnm.io.runs import replacing_run
from bnm.io.sheets import read_sheet, write_sheet
from bnm.io.tables import read_table
from bnm.io.versions import damaged, read_document
from bnm.io.write import write_table
from bnm.report.html import recertified

CERTIFICATE, CERTIFIED, REPORT = "certificate.json", "certified.csv", "report.html"
FORMAT, VERSION = "bnm-certificate", 1
TERMS = ("error", "confidence", "seed", "budget")
# Rows on one sheet: few enough that the audit can stop early, and enough that it takes few sheets.
SHEET_ROWS = 100
# Of the predictions' fingerprint, in a sheet's name.
NAME_DIGITS = 8
VOID = "This folder's earlier audit is void, since the predictions have changed."


def read_predictions(folder: Path) -> pl.DataFrame:
    """A run folder's predictions, for an `Audit`."""
    path = folder / "predictions.csv"
    summary = read_summary(folder)
    if summary is not None and "cluster" in summary:
        raise InputError(
            f"{folder} was written with --scheduler, and an audit by sheet needs one predictions.csv, not shards. Run "
            f"without --scheduler; or, in Python, pass polars.read_parquet({str(folder / 'predictions')!r}) to "
            "bnm.certify."
        )
    if summary is None or not path.is_file():
        raise InputError(f"{folder} is no run folder. Name the folder that `bnm run` wrote.")
    try:
        table = prediction_table(read_table(path, ReadOptions(separator=",", header=True)).frame.select(COLUMNS))
        if table.height == summary.get("rows") and not table.null_count().sum_horizontal().item():
            return table
    except pl.exceptions.PolarsError:
        pass
    raise damaged(path, "It needs every row of the run, with an id, a label, a confidence and a status. Run again.")


def read_certificates(folder: Path, current: str) -> list[dict[str, Any]]:
    """The summaries of the folder's certificates, latest first, without those that other predictions have voided."""
    path = folder / CERTIFICATE
    if not path.exists():
        return []
    mend = "Delete it, and certify again with the same terms: the filled sheets still count."
    latest = read_document(path, FORMAT, VERSION, mend)
    del latest["format"], latest["version"]
    try:
        saved = [latest, *latest.pop("others")]
        if all({"label", "message", "limit", *TERMS} <= set(one) and isinstance(one["answers"], dict) for one in saved):
            return [one for one in saved if one["fingerprint"] == current]
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise damaged(path, mend)


def save_certificate(certificate: Certificate, folder: Path) -> None:
    """A folder keeps one overall certificate, and one for each class that was audited by itself."""
    read_predictions(folder)
    with replacing_run(folder, keep=True) as staging:
        if not certificate.holds_for(read_predictions(folder)):
            raise InputError(f"The certificate is void for {folder}, which holds other predictions. Audit those.")
        latest = certificate.summary()
        others = [one for one in read_certificates(folder, certificate.fingerprint) if one["label"] != latest["label"]]
        saved = {"format": FORMAT, "version": VERSION, **latest, "answers": certificate.answers, "others": others}
        (staging / CERTIFICATE).write_text(json.dumps(saved, indent=1, ensure_ascii=False), "utf-8")

        audit = pl.lit("overall" if certificate.label is None else "class")
        rows = certificate._table.select("id", "label", "confidence", audit=audit).filter(certificate.accepted)
        if others and (folder / CERTIFIED).exists():
            old = read_table(folder / CERTIFIED, ReadOptions(separator=",", header=True)).frame.cast(rows.schema)
            replaced = pl.col("audit") == audit
            if certificate.label is not None:
                replaced &= pl.col("label") == certificate.label
            rows = pl.concat([rows, old.filter(~replaced)])
        write_table(rows, staging / CERTIFIED)
        brief = [{name: one[name] for name in one if name != "answers"} for one in others]
        summary = (read_summary(folder) or {}) | {"certificate": latest | {"others": brief}}
        write_summary(summary, staging)
        if (folder / REPORT).is_file():
            report = recertified((folder / REPORT).read_text("utf-8", "replace"), summary)
            (staging / REPORT).write_text(report, "utf-8")


def audit_by_sheet(
    folder: Path,
    terms: dict[str, Any],
    label: str | None,
    files: list[Path],
    options: ReadOptions,
    dataset: Dataset | None = None,
    out: Path | None = None,
) -> tuple[Certificate, Path | None]:
    """Take up an audit with the answers on its sheets and in `files`, save it, and write the next sheet if one is due.

    `terms` are those of `Audit` that were chosen. Returns the certificate, and the sheet to fill in, if any.
    """
    table = read_predictions(folder)
    audit = _resumed(folder, table, terms, label)
    # The name ties a sheet to the predictions, so that a run on other data does not take its answers.
    stem = f"audit-{audit.fingerprint[:NAME_DIGITS]}"
    sheets = {path: read_sheet(path, table["id"], options) for path in (*sorted(folder.glob(f"{stem}-*.csv")), *files)}
    answers = {row: text for sheet in sheets.values() for row, text in sheet.items() if text is not None}
    # An answer counts only once the audit asks for its row, so a file of other labels does not use up the budget.
    found = [row for row in audit.answers if row in answers]
    while True:
        for row in found:
            audit.answer(row, answers[row])
        waiting = audit.next(SHEET_ROWS).tolist()
        if not (found := [row for row in waiting if row in answers]):
            break

    empty = {path: len(set(waiting) & set(rows)) for path, rows in sheets.items() if out in (None, path)}
    sheet = next((path for path in empty if empty[path]), None)
    if dataset is not None and sheet and sheet.name.startswith(stem) and _bare(sheet, sheets[sheet], options):
        sheet.unlink()
    if waiting and sheet is None:
        sheet = out or next(path for number in count(1) if not (path := folder / f"{stem}-{number}.csv").exists())
    if sheet is not None and (sheet not in sheets or not sheet.exists()):
        write_sheet(sheet, table["id"].gather(waiting).to_list(), dataset)
    void = not audit.answers and _has_void_audit(folder, audit.fingerprint, stem)
    certificate = audit.certificate()
    certificate.save(folder)
    return replace(certificate, notes=(*certificate.notes, VOID)) if void else certificate, sheet


def _bare(sheet: Path, answers: dict[int, str | None], options: ReadOptions) -> bool:
    """Whether the sheet holds nothing but ids, as when it was written without the data."""
    return not any(answers.values()) and read_table(sheet, options).frame.width == len(("id", "label"))


def _has_void_audit(folder: Path, current: str, stem: str) -> bool:
    """Whether the folder holds a certificate or a sheet for other predictions."""
    if (folder / CERTIFICATE).exists():
        return not read_certificates(folder, current)
    return any(not sheet.name.startswith(stem) for sheet in folder.glob("audit-*.csv"))


def _resumed(folder: Path, table: pl.DataFrame, terms: dict[str, Any], label: str | None) -> Audit:
    """The folder's own audit, unless other terms are chosen. Another budget goes on with it."""
    certificates = read_certificates(folder, fingerprint(table))
    saved = next((one for one in certificates if label_key(one["label"]) == label_key(label)), None)
    old = {} if saved is None else {name: saved[name] for name in TERMS}
    if saved is None or not saved["answers"]:
        return Audit(table, **(old | terms), label=label)
    if changed := [name for name in TERMS if name != "budget" and terms.get(name, old[name]) != old[name]]:
        raise InputError(
            f"--{changed[0]} was {old[changed[0]]} when this audit began, and terms that are chosen after seeing its "
            f"answers void the guarantee. Leave it out; or delete {folder / CERTIFICATE} to begin a second audit, "
            "whose risk adds to the first's."
        )
    audit = Audit(table, **old, label=label)
    audit.limit = terms.get("budget", saved["limit"])
    rows = positions_of(pl.Series(list(saved["answers"]), dtype=pl.String), table["id"])
    for row, answer in zip(rows, saved["answers"].values(), strict=True):
        audit.answer(row, answer)
    return audit
