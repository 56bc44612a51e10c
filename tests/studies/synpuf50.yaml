# For 50 persons of DE-SynPUF: which codes best stand for the records of people with diabetes or heart disease?
name: synpuf50
concept_sets:
  chronic: {label: diabetes or ischaemic heart disease, codes: {ICD9CM: [250, 410-414]}}
  chest_symptoms: {codes: {ICD9CM: [786]}}
cohort:
  entry: chronic
outcome: {event: chest_symptoms, risk_window_end: 90}
source_vocabularies: [ICD9CM]
datasets:
  claims: {blocks: [diagnoses, procedures], record_days: 91, with_ancestors: true}
selections:
  greedy: {selector: greedy, n_features: 5}
analyses:
  - {selection: greedy, model: logistic}
evaluations: [discrimination, reconstruction]
