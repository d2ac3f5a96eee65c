# From the Chinese EMR paper: its 7 classes, which leave out the commonest.
name: emr_7_classes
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
split: {test: 0, folds: 1}
cross_validation: {folds: 5}
models: [cnn1]
