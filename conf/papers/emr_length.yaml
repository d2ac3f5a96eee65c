# From the Chinese EMR paper: the grid of length, padding and truncation (its Figure 6).
name: emr_length
description: An experiment of the Chinese EMR paper, on simulated notes.
kind: notes
populations:
  clinic:
    role: development
    records: ../../data/simulated/notes/clinic.csv
    patient: patient
    sections: [age, sex, chief_complaint, present_history, past_history, examination]
labels: {exclude: 急性上呼吸道感染}
vectors: {size: 50}
split: {folds: 1}
models: [cnn1]
tuning:
  search: grid
  space:
    cnn1:
      length: [90, 100, 110, 120, 130, 140]
      padding: [head, tail]
      truncation: [head, tail]
