source: >-
  ICD: the chronic bronchitis, emphysema and chronic obstruction codes in the COPD algorithm of the
  CMS Chronic Conditions Warehouse. Left out are its codes for unspecified bronchitis (490, J40),
  bronchiectasis (494, J47) and interstitial or compensatory emphysema (J98.2, J98.3).
  SNOMED: model-labelled; common concepts only. OMOP's `concept_ancestor` adds their descendants.
codes:
  ICD9CM: [491*, 492*, 496]
  ICD10CM: [J41*, J42, J43*, J44*]
  SNOMED:
    13645005: Chronic obstructive lung disease
    195951007: Acute exacerbation of chronic obstructive lung disease
    185086009: Chronic obstructive bronchitis
    63480004: Chronic bronchitis
    87433001: Pulmonary emphysema
