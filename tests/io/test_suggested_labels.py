from bnm.io import ReadOptions, read_dataset


def test_labels_from_a_sheet_of_suggestions_are_said_to_be_no_random_sample(tmp_path):
    (tmp_path / "data.csv").write_text("id,x\na,1\nb,2\nc,3\n")
    sheets = {
        "id,label,bnm_reason\na,cat,far\nb,dog,far\nc,,far\n": "2 of the labels in sheet.csv were suggested",
        "id,label,chosen_by\na,cat,suggested\nb,dog,person\n": "1 of the labels in sheet.csv were suggested",
        "id,label\na,cat\nb,dog\n": None,
    }
    for text, said in sheets.items():
        (tmp_path / "sheet.csv").write_text(text)
        notes = " ".join(read_dataset(tmp_path / "data.csv", ReadOptions(labels=(tmp_path / "sheet.csv",))).notes)
        assert (said in notes and "`bnm certify` gives a guarantee" in notes) if said else "suggested" not in notes
