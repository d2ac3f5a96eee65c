# `cohortline simulate` writes the data that this file names. For your own data, give the study
# another name too, so that a model of simulated patients is never your champion.
name: kidney_failure
description: Onset of kidney failure 3 to 15 months ahead, in simulated patients.
kind: onset
populations:
  p1:
    role: development
    patients: ../../data/simulated/p1/patients
    events: ../../data/simulated/p1/events
    enrolment: ../../data/simulated/p1/enrolment
  p2:
    role: external
    patients: ../../data/simulated/p2/patients
    events: ../../data/simulated/p2/events
    enrolment: ../../data/simulated/p2/enrolment
outcome:
  codes: kidney_failure
schedule:
  retrain: "@monthly"
