# The SAVEHR paper's experiment, for one of its four conditions. docs/results.md has the table.
name: savehr_copd
description: The SAVEHR paper's case-control experiment, on simulated patients.
kind: onset
populations:
  p1:
    role: development
    patients: ../../data/simulated/p1/patients
    events: ../../data/simulated/p1/events
  p2:
    role: external
    patients: ../../data/simulated/p2/patients
    events: ../../data/simulated/p2/events
outcome:
  codes: copd
design: {type: case_control}
features: {leave_out: [settings, values, history, families]}
split: {folds: 1}
cross_validation: {folds: 3}
models:
  - logistic: {penalties: 0}
  - forest
  - mlp
  - bg: {preset: paper}
  - cnn_1g: {preset: paper}
  - cnn_lk: {preset: paper}
  - bg_a: {preset: paper}
  - dense_a: {preset: paper}
  - cnn_1g_a: {preset: paper}
  - cnn_lk_a: {preset: paper}
  - savehr: {preset: paper}
