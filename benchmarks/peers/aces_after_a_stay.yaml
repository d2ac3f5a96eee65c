# A question that is asked after each stay, in ACES. Times are whole days.
predicates:
  stay: {code: {regex: "STAY"}}
  outcome: {code: {regex: "OUTCOME"}}
  birth: {code: MEDS_BIRTH}
  death: {code: MEDS_DEATH}
trigger: stay
windows:
  history:
    start: null
    end: trigger
    start_inclusive: true
    end_inclusive: true
    has: {birth: "(1, None)", death: "(None, 0)"}
    index_timestamp: end
  target:
    start: trigger
    end: start + DAYS days
    start_inclusive: false
    end_inclusive: true
    label: outcome
