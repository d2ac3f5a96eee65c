# `cohortline simulate` writes the data that this file names. For your own data, give the study
# another name too, so that a model of simulated notes is never your champion.
name: paediatrics
description: Eight paediatric diagnoses, from simulated Chinese notes.
kind: notes
populations:
  clinic:
    role: development
    records: ../../data/simulated/notes/clinic.csv
    patient: patient
    date: date
    sections: &sections [age, sex, chief_complaint, present_history, past_history, examination]
  other:
    role: external
    records: ../../data/simulated/notes/other.csv
    patient: patient
    date: date
    sections: *sections
dictionary: ../../data/simulated/notes/dictionary.txt
schedule:
  retrain: "@monthly"
