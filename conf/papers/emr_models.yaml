# From the Chinese EMR paper: the eleven models of its Table 5.
name: emr_models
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
models: [cnn1, cnn2, cnn3, lstm1, lstm2, gru1, gru2, cnn_lstm1, cnn_lstm2, cnn_gru1, cnn_gru2]
