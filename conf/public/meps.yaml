# Two panels of AHRQ's Medical Expenditure Panel Survey, each followed for two years. See
# docs/results.md for where the files go. On the second date, the first panel has just left.
name: meps_diabetes
description: Diabetes first reported in a panel's second year.
kind: onset
populations:
  panels:
    role: development
    patients: ../../data/public/coded/meps/patients.parquet
    events: ../../data/public/coded/meps/events.parquet
    enrolment: ../../data/public/coded/meps/enrolment.parquet
outcome:
  codes: {ICD9CM: 250*}
  confirm: {encounters: 1}
design: {dates: [2012-01-01, 2013-01-01]}
windows: {prediction_months: 12, buffer_months: 1}   # a report of 1 January may be of the year before
eligibility: {min_age: 18, max_age: 120, min_encounters: 1}
