# Trained on triage, and tested on IMCS-21's self-reports of the five diseases that both have.
name: triage_to_imcs21
description: Five paediatric diseases, from a parent's own complaint.
kind: notes
populations:
  triage:
    role: development
    records: ../../data/public/notes/triage/train.csv
    sections: [chief_complaint, title, description, hope_help]
    label_map: {小儿肺炎: 小儿支气管肺炎}
  imcs21:
    role: external
    records: ../../data/public/notes/imcs21/reports.csv
    sections: self_report
    label_map: {上呼吸道感染: 小儿感冒}   # model-labelled, as is the map above
labels:
  only: [小儿消化不良, 小儿感冒, 小儿咳嗽, 小儿支气管炎, 小儿支气管肺炎]
