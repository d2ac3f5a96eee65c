# Synthea's CSV export. See docs/results.md for where the files go.
name: synthea_diabetes
description: Onset of type 2 diabetes in Synthea's synthetic patients.
kind: onset
populations:
  synthea:
    role: development
    patients:
      path: ../../data/public/coded/synthea_csv/patients.csv*
      columns: {patient_id: Id, birth_date: BIRTHDATE, sex: GENDER, race: RACE, death_date: DEATHDATE}
    events:
      path: ../../data/public/coded/synthea_csv/conditions.csv*
      columns: {patient_id: PATIENT, date: START}
      codes: {SNOMED: CODE}
outcome:
  codes: type_2_diabetes
  confirm: {encounters: 1}   # Synthea codes a chronic condition once
# Few patients with long, thin histories: so several index dates and long windows.
design:
  dates: [1985-01-01, 1990-01-01, 1995-01-01, 2000-01-01, 2005-01-01, 2010-01-01, 2015-01-01]
windows: {observation_months: 120, slice_months: 30, prediction_months: 60}
eligibility: {min_encounters: 1, within_months: 120}
features: {min_count: 20}
