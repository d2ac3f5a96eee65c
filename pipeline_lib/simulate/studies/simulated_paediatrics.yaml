name: simulated_paediatrics
description: Eight paediatric diagnoses, from simulated Chinese notes.
kind: notes
populations:
  simulated_clinic:
    role: development
    records: simulated/notes/clinic.csv
    patient: patient
    date: date
    sections: &sections [age, sex, chief_complaint, present_history, past_history, examination]
  simulated_other:
    role: external
    records: simulated/notes/other.csv
    patient: patient
    date: date
    sections: *sections
dictionary: simulated/notes/dictionary.txt
