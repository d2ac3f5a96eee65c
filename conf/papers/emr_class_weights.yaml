# From the Chinese EMR paper: class weights on and off (its Tables 7 and 8).
name: emr_class_weights
description: An experiment of the Chinese EMR paper, on simulated notes.
kind: notes
populations:
  clinic:
    role: development
    records: ../../data/simulated/notes/clinic.csv
    patient: patient
    sections: [age, sex, chief_complaint, present_history, past_history, examination]
vectors: {size: 80}
split: {folds: 1}
cross_validation: {folds: 5}
models:
  - unweighted: {model: cnn1}
  - weighted: {model: cnn1, class_weights: on}
