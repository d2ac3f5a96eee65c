# Adults of Olmsted County with fatty liver disease, and matched controls. See docs/results.md for
# where the files go. Everyone's entry is set to 1 January 2005, and 38% are lost within five years.
name: nafld_diabetes
description: Onset of type 2 diabetes within five years.
kind: onset
populations:
  olmsted:
    role: development
    patients: ../../data/public/coded/nafld/patients.parquet
    events: ../../data/public/coded/nafld/events.parquet
    enrolment: ../../data/public/coded/nafld/enrolment.parquet
    coverage: [1960-01-01, 2025-12-31]
outcome:
  codes: {ICD10CM: E11*}
  confirm: {encounters: 1}   # only a diagnosis's first day is recorded
design: {dates: 2005-01-02}
windows: {prediction_months: 60, buffer_months: 0}
eligibility: {min_age: 18, max_age: 120, min_encounters: 1}
