# `cohortline simulate` writes the data that this file names. For your own data, give the study
# another name too, so that a model of simulated patients is never your champion.
name: diabetes_by_any_sign
description: Diabetes by two codes, a high HbA1c or metformin, in simulated patients.
kind: onset
populations:
  p1:
    role: development
    patients: ../../data/simulated/p1/patients
    enrolment: ../../data/simulated/p1/enrolment
    events:
      - {path: ../../data/simulated/p1/events, setting: outpatient}
      - ../../data/simulated/p1/hospital
      - ../../data/simulated/p1/labs
      - ../../data/simulated/p1/drugs
  p2:
    role: external
    patients: ../../data/simulated/p2/patients
    enrolment: ../../data/simulated/p2/enrolment
    events:
      - {path: ../../data/simulated/p2/events, setting: outpatient}
      - ../../data/simulated/p2/hospital
      - ../../data/simulated/p2/labs
      - ../../data/simulated/p2/drugs
outcome:
  any:
    - {codes: type_2_diabetes, confirm: {encounters: 2, within_months: 24}}
    - {name: high HbA1c, codes: {LOINC: 4548-4}, value: {min: 6.5, unit: "%"}}
    - {name: high HbA1c in SI units, codes: {LOINC: 4548-4}, value: {min: 48, unit: mmol/mol}}
    - {name: metformin, codes: {RxNorm: [860975, 861007]}}   # its products, since these records have no hierarchy
