# iFlytek's 2022 triage set: 61 diseases. See docs/results.md for where the files go.
name: triage
description: The disease behind a patient's own complaint.
kind: notes
populations:
  train:
    role: development
    records: ../../data/public/notes/triage/train.csv
    sections: &sections [age, chief_complaint, title, description, hope_help]
  dev:
    role: external
    records: ../../data/public/notes/triage/dev.csv
    sections: *sections
split: {test: 0}
