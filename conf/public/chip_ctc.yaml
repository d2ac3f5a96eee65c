# CHIP 2019's trial criteria: 44 classes. See docs/results.md for where the files go.
name: chip_ctc
description: The class of a clinical trial's eligibility criterion.
kind: notes
populations:
  train: {role: development, records: ../../data/public/notes/chip_ctc/train.csv, sections: text}
  dev: {role: external, records: ../../data/public/notes/chip_ctc/dev.csv, sections: text}
split: {test: 0}
