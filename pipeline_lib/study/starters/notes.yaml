# A notes study. Paths start at this file. Every value below `populations` is the default.
name: diagnosis
kind: notes

populations:
  clinic:
    role: development           # exactly one; others are external or scoring
    format: table               # CSV or Parquet: a file, a folder or a glob
    records: data/notes.csv
    id: id
    label: label
    sections: [chief_complaint, present_history]
    # patient: patient_id       # keeps a patient's records in one split
    # encoding: gb18030

# dictionary: terms.txt         # one term a line
# labels: {per_record: all}     # every diagnosis of a record, and not only the first
# unsure: {precision: 0.9}      # answers only where nine in ten are right
split: {validation: 0.1, test: 0.2}
models: [cnn, ngram, ensemble]
