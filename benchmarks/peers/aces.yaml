# The benchmark's question in ACES. Its windows are in days, which hold for 1 April 2017.
predicates:
  index: {code: INDEX}
  birth: {code: MEDS_BIRTH}
  death: {code: MEDS_DEATH}
  outcome: {code: {regex: "OUTCOME"}}
trigger: index
windows:
  born:
    start: end - 18627 days
    end: trigger - 10958 days
    start_inclusive: false
    end_inclusive: true
    has: {birth: "(1, None)"}
  history:
    start: null
    end: trigger
    start_inclusive: true
    end_inclusive: false
    has: {outcome: "(None, 0)", death: "(None, 0)"}
  counted:
    start: end - 731 days
    end: trigger
    start_inclusive: true
    end_inclusive: false
    has: {_ANY_EVENT: "(5, None)"}
  observed:
    start: end - 365 days
    end: trigger
    start_inclusive: true
    end_inclusive: false
    has: {_ANY_EVENT: "(1, None)"}
    index_timestamp: end
  buffer:
    start: trigger
    end: start + 91 days
    start_inclusive: true
    end_inclusive: false
    has: {outcome: "(None, 0)"}
  target:
    start: buffer.end
    end: start + 365 days
    start_inclusive: true
    end_inclusive: false
    label: outcome
