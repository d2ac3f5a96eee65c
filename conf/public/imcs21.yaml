# IMCS-21's paediatric reports: 10 diseases. See docs/results.md for where the files go.
name: imcs21
description: The disease in a paediatric consultation report.
kind: notes
populations:
  reports:
    role: development
    records: ../../data/public/notes/imcs21/reports.csv
    sections: [self_report, chief_complaint, present_history, auxiliary_exam, past_history]
