# From the Chinese EMR paper: its 8 listed classes, with the commonest down-sampled.
name: emr_8_classes
description: An experiment of the Chinese EMR paper, on simulated notes.
kind: notes
populations:
  clinic:
    role: development
    records: ../../data/simulated/notes/clinic.csv
    patient: patient
    sections: [age, sex, chief_complaint, present_history, past_history, examination]
labels:
  only: [急性上呼吸道感染, 急性支气管炎, 支气管肺炎, 小儿腹泻, 过敏性鼻炎, 支气管哮喘, 咳嗽变异性哮喘, 手足口病]
  max_each: 500
vectors: {size: 80}
split: {test: 0, folds: 1}
cross_validation: {folds: 5}
models: [cnn1]
