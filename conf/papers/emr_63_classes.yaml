# From the Chinese EMR paper: its 63 commonest classes. The simulator has only eight, so this uses
# the public triage set, which has 61. See docs/results.md for where the files go.
name: emr_63_classes
description: An experiment of the Chinese EMR paper, on patients' own complaints.
kind: notes
populations:
  train:
    role: development
    records: ../../data/public/notes/triage/train.csv
    sections: [age, chief_complaint, title, description, hope_help]
labels: {top: 63}
split: {test: 0, folds: 1}
cross_validation: {folds: 5}
models: [cnn1]
