# For OHDSI's GiBleed (Eunomia): which earlier codes foretell bleeding in people who start celecoxib or diclofenac?
name: gibleed
concept_sets:
  nsaid: {label: celecoxib or diclofenac, domain: drug, concepts: [1118084, 1124300]}
  bleed: {label: gastrointestinal haemorrhage, concepts: [192671]}
cohort:
  entry: nsaid
  washout_period: 365
  exclude: [{event: bleed, to_day: 0}]
outcome: {event: bleed, risk_window_end: 365, include_all_outcomes: true}
codes: standard
datasets:
  history:
    blocks: [diagnoses, procedures, drugs]
    windows: [[-365, -1], [-36500, -366]]
    covariates: [age, female]
selections:
  tgl: {selector: tgl, n_replicates: 10}
analyses:
  - {model: logistic}
  - {selection: tgl, aggregator: union, model: logistic}
evaluations: [discrimination, calibration, relative_risk]
