# CMS DE-SynPUF inpatient claims. CMS scrambles these records, so a prospective AUROC far above
# 0.5 would point to a leak. See docs/results.md for where the files go.
name: synpuf_heart_failure
description: Onset of heart failure in CMS's synthetic inpatient claims.
kind: onset
populations:
  samples_1x:
    role: development
    patients:
      path: ../../data/public/coded/synpuf_inpatient/*Beneficiary*Sample_1?.csv*
      columns: &beneficiary
        patient_id: DESYNPUF_ID
        birth_date: BENE_BIRTH_DT
        sex: BENE_SEX_IDENT_CD
        race: BENE_RACE_CD
        death_date: BENE_DEATH_DT
      values: &meanings
        race: {1: white, 2: black, 3: other, 5: hispanic}
    events:
      path: ../../data/public/coded/synpuf_inpatient/*Claims*Sample_1?.csv*
      columns: &claim {patient_id: DESYNPUF_ID, date: CLM_FROM_DT}
      codes: &code_columns
        ICD9CM: [ICD9_DGNS_CD_*, ADMTNG_ICD9_DGNS_CD]
        ICD9Proc: ICD9_PRCDR_CD_*
        HCPCS: HCPCS_CD_*
    coverage: [2008-01-01, 2010-12-31]
    id_space: synpuf
  samples_2_to_9:
    role: external
    patients:
      path: ../../data/public/coded/synpuf_inpatient/*Beneficiary*Sample_[2-9].csv*
      columns: *beneficiary
      values: *meanings
    events:
      path: ../../data/public/coded/synpuf_inpatient/*Claims*Sample_[2-9].csv*
      columns: *claim
      codes: *code_columns
    coverage: [2008-01-01, 2010-12-31]
    id_space: synpuf
outcome:
  codes: heart_failure
  confirm: {encounters: 1}   # hardly anyone has three admissions in six months
eligibility: {min_encounters: 1}
# Or no model of scrambled records would ever be the champion. The claims thin out from July 2010, so
# score with --as-of 2010-07-01.
promotion: {beat_chance: false, calibrated: false}
