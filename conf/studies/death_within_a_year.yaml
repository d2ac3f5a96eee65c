# `cohortline simulate` writes the data that this file names. For your own data, give the study
# another name too, so that a model of simulated patients is never your champion.
name: death_within_a_year
description: Death within a year, in simulated patients.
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
outcome: death
windows: {prediction_months: 12, buffer_months: 0}
eligibility: {max_age: 110}
