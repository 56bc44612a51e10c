# Which codes in the year before mild cognitive impairment (MCI) foretell Alzheimer's disease?
# After Zhang, Coury and Tang (2024), doi:10.1186/s13195-024-01421-y.
# Days count from the index date. `rarefeat check` tells whether a database can run this file.
format_version: 1
name: mci_ad
title: From mild cognitive impairment to Alzheimer's disease

# A row matches by a standard concept (with descendants) or by a source code (with sub-codes).
concept_sets:
  mci:
    label: mild cognitive impairment
    concepts: [4297400, 439795]
    codes: {ICD9CM: [331.83], ICD10CM: [G31.84]}
  alzheimers:
    label: Alzheimer's disease
    concepts: [378419]
    codes: {ICD9CM: [331.0], ICD10CM: [G30], ICD10: [G30]}

# The index date is the first entry event. Each rule is a step of the attrition table.
cohort:
  entry: mci
  index_start: 2006-01-01
  index_end: 2016-12-31
  min_age: 50
  washout_period: 365                # days observed before the index date
  exclude:
    - {event: alzheimers, to_day: 0}

outcome:
  event: alzheimers
  risk_window_start: 1
  risk_window_end: 1095
  require_time_at_risk: true         # observed for the whole risk window
  include_all_outcomes: false        # true keeps cases who were observed for less

codes: source                        # `standard` uses standard concepts in place of source codes
source_vocabularies: [ICD9CM, ICD10CM]   # how to read rows that have only a source value

datasets:
  history:
    blocks: [diagnoses]              # also procedures, drugs, atc
    windows: [[-365, -1]]
    covariates: [age, age_squared, age_cubed, female, white, black, hispanic, chads2, cha2ds2_vasc]

seed: 2024
min_cell_count: 5                    # smaller counts never reach the results
validation:
  test_fraction: 0.3
  repeats: 0                         # above 0 adds repeated cross-validation, which few cases call for

# Each selection is fitted once. `rarefeat plugins` lists the methods and their parameters.
selections:
  all: {selector: all}
  lasso: {selector: lasso}
  tgl: {selector: tgl, n_replicates: 100, min_selection: 0.5, min_coselection: 0.5}
  forest: {selector: grf, n_features: {same_as: tgl}}
  rollup: {selector: lasso, with_ancestors: true}
  hybrid: {selector: tgl_hybrid}

# Lists multiply out.
analyses:
  - {model: logistic}                                  # covariates only
  - {selection: risk_score}                            # not in the paper
  - {selection: [all, lasso, forest], model: [logistic, grf, ann]}
  - {selection: tgl, aggregator: [individual, sum, union], model: [logistic, grf, ann]}
  - {selection: [rollup, hybrid]}                      # the selector's own prediction
  - {selection: hybrid, aggregator: union, model: logistic}

# The report leads with this analysis, and only its groups can be findings. Fix it before you see any result.
primary: risk_score

evaluations: [discrimination, calibration, relative_risk]
