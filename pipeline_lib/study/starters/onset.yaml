# An onset study. Paths start at this file. Every value below `outcome` is the default.
name: heart_failure
kind: onset

populations:
  hospital:
    role: development           # exactly one; others are external or scoring
    format: table               # CSV or Parquet: a file, a folder or a glob
    patients: data/patients.csv # patient_id, birth_date, sex, race, death_date
    events: data/events.csv     # patient_id, date, system, code; perhaps value, unit, setting, end_date
    # Other column names, and claims with many codes in a row:
    # events:
    #   path: data/claims_*.csv
    #   columns: {patient_id: MEMBER, date: SERVICE_DATE}
    #   codes: {ICD10CM: DX_*, CPT4: PROCEDURE}

outcome:
  # Also kidney_failure, type_2_diabetes, copd, or your own: {ICD9CM: [428*], ICD10CM: [I50*]}
  codes: heart_failure
  confirm: {encounters: 3, within_months: 6}

design: {type: prospective}
windows: {observation_months: 12, slice_months: 3, prediction_months: 15, buffer_months: 3}
eligibility: {min_age: 30, max_age: 80, min_encounters: 5, within_months: 24}
# Other questions, such as readmission, or an outcome by a lab value: see docs/questions.md.
# Columns of your own, or features to leave out, such as race: see docs/features.md.
features: {codes: icd10_category, min_count: 50}
split: {validation: 0.1, test: 0.2}
models: [savehr, logistic, lightgbm, ensemble]
