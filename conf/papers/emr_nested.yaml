# From the Chinese EMR paper: nested 5-fold cross-validation with a grid.
name: emr_nested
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
split: {test: 0, folds: 5}
cross_validation: {folds: 5}
models: [cnn1]
tuning:
  search: grid
  trials: 6   # without this, all 150 points are tried, at 30 fits each
  space:
    cnn1:
      windows: [3, 4, 5, 6, 7]
      maps: [16, 32, 50, 64, 100, 128]
      batch_size: [32, 50, 64, 95, 100]
