# `cohortline simulate` writes the data that this file names. For your own data, give the study
# another name too, so that a model of simulated patients is never your champion.
name: kidney_disease_in_diabetes
description: Kidney disease among simulated diabetics who are not on dialysis.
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
  codes: kidney_failure
eligibility:
  require: [{name: diabetic, codes: type_2_diabetes, min_encounters: 2}]
  exclude: [{name: on dialysis, codes: {ICD9CM: V45.11, ICD10CM: Z99.2}}]
design: {dates: [2015-04-01, 2016-04-01, 2017-04-01]}   # diabetics are few
