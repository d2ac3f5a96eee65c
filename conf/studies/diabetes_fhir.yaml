# `cohortline simulate` writes the data that this file names. For your own data, give the study
# another name too, so that a model of simulated patients is never your champion.
name: diabetes_fhir
description: Diabetes by two codes, a high HbA1c or metformin, in simulated patients on FHIR.
kind: onset
populations:
  export: {role: development, format: fhir, path: ../../data/simulated/p2/fhir}
outcome:
  any:
    - {codes: type_2_diabetes, confirm: {encounters: 2, within_months: 24}}
    - {name: high HbA1c, codes: {LOINC: 4548-4}, value: {min: 6.5, unit: "%"}}
    - {name: high HbA1c in SI units, codes: {LOINC: 4548-4}, value: {min: 48, unit: mmol/mol}}
    - {name: metformin, codes: {RxNorm: [860975, 861007]}}   # its products, since these records have no hierarchy
split: {test: 0.3}   # the export is small
