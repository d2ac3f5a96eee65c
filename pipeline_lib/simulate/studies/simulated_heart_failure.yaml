name: simulated_heart_failure
description: Onset of heart failure 3 to 15 months ahead, in simulated patients.
kind: onset
populations:
  simulated_p1:
    role: development
    patients: simulated/p1/patients
    events: simulated/p1/events
    enrolment: simulated/p1/enrolment
  simulated_p2:
    role: external
    patients: simulated/p2/patients
    events: simulated/p2/events
    enrolment: simulated/p2/enrolment
outcome:
  codes: heart_failure
