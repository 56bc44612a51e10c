# The results data model. A column is `name: [kind, description]`, and `key` lists the primary key.
# Every table also has the keys database_id, design_hash and study_round.
# The kinds are those of core/tables.py. ResultModelManager needs that no key is empty text, and that no name is
# a reserved word of SQL.

database_meta_data:
  description: What the database says about itself.
  key: []
  columns:
    cdm_source_name: [text, From cdm_source.]
    cdm_source_abbreviation: [text, From cdm_source.]
    cdm_holder: [text, From cdm_source.]
    source_description: [text, From cdm_source.]
    source_release_date: [text, From cdm_source.]
    cdm_release_date: [text, From cdm_source.]
    cdm_version: [text, From cdm_source.]
    vocabulary_version: [text, The vocabulary release.]
    max_obs_period_end_date: [text, The first day of the month in which observation ends.]
    is_simulated: [flag, Whether rarefeat simulate made the database.]

study:
  description: The run. Its settings are in study.yaml.
  key: []
  columns:
    format_version: [integer, The version of this data model.]
    study_name: [text, The study's name.]
    title: [text, The study's title.]
    design_hash: [text, Equal wherever the same design was run.]
    package_version: [text, The version of ohdsi_rarefeat.]
    status: [text, "complete, or failed if no data set could be built."]
    reason: [text, Why it failed.]
    target: [text, The event that sets the index date.]
    outcome: [text, The event that is predicted.]
    risk_window_start: [integer, The first day at risk.]
    risk_window_end: [integer, The last day at risk.]
    test_fraction: [number, The share of persons held out for validation. Empty if they are held out by date.]
    cv_repeats: [integer, Repeats of the cross-validation; 0 for none.]
    cv_folds: [integer, Folds in each repeat.]
    seed: [integer, The seed of every split and method.]
    min_cell_count: [integer, The threshold that was applied.]
    study_round: [integer, "The round of a network study, from 1."]
    cohort_ids: [text, "If the target and the outcome were read from a cohort table, their ids there. Else empty."]

attrition:
  description: The persons whom each cohort rule removed.
  key: [step]
  rule: chain
  columns:
    step: [integer, From 1.]
    description: [text, The rule.]
    persons: [exact_count, Persons left. Empty where it would give away a masked count.]
    removed: [exact_count, Persons whom this step removed.]

cohort_characteristics:
  description: The cohort at its index date.
  key: [characteristic, category]
  rule: partition
  columns:
    characteristic: [text, "Age, sex or a CHADS2 condition."]
    category: [text, One of its values.]
    persons: [exact_count, Members in the category. Empty where it would give away a masked count.]

characteristics_by_outcome:
  description: Table 1. Each covariate among the rows with the outcome and among the others, with a little secret noise.
  key: [dataset, characteristic]
  columns:
    dataset: [text, The data set.]
    characteristic: [text, "A covariate, or one of its columns."]
    sort_order: [integer, "Its place in the table, from 1."]
    unit: [text, "The unit of the means. Empty for a flag, whose mean is a share."]
    cases_mean: [derived, The mean over the rows that have the outcome and a value.]
    cases_sd: [derived, Their standard deviation.]
    non_cases_mean: [derived, "The mean over the other rows, censored ones included."]
    non_cases_sd: [derived, Their standard deviation.]
    standardised_difference: [derived, "The first mean less the second, over the root of the mean of the variances."]

data_quality:
  description: How the database's rows were read, and the faults that were made good.
  key: [dataset, measure]
  columns:
    dataset: [text, "A data set, or (cohort)."]
    measure: [text, What is counted. Rows are those of the whole database.]
    n: [count, The number of rows or members.]

datasets:
  description: The size of each data set.
  key: [dataset]
  columns:
    dataset: [text, The data set's name in the study file.]
    unit: [text, "What a row is: person or record."]
    description: [text, Its blocks and windows.]
    covariates: [text, "Its covariates, separated by commas."]
    n_records: [count, Rows. Empty where a row is a cohort member.]
    n_persons: [count, Persons with a record. Empty where a row is a cohort member.]
    n_without_codes: [count, Members without any code.]
    n_without_outcome: [count, "Records whose outcome is unknown, or members who were censored."]
    n_case_persons: [count, Persons with the outcome. Empty where it would give away a part of the split.]
    n_codes: [derived_integer, Columns.]
    n_rare_codes: [derived_integer, Columns set in under 0.1% of the rows.]
    mean_codes: [derived, Columns set in the average row.]
    persons_in_both_parts: [count, Persons with both training and validation rows. It must be 0.]

dataset_blocks:
  description: The columns that each block gave.
  key: [dataset, block]
  columns:
    dataset: [text, The data set.]
    block: [text, "A block, or ancestors."]
    n_codes: [derived_integer, Columns.]

splits:
  description: The rows with a known outcome on each side of the split. Empty if any part is small, and rounded down under censoring.
  key: [dataset, part]
  columns:
    dataset: [text, The data set.]
    part: [text, training or validation.]
    cases: [derived_count, Rows with the outcome.]
    non_cases: [derived_count, Rows without it.]

common_codes:
  description: The 20 codes that the most persons have.
  key: [dataset, feature_id]
  columns:
    dataset: [text, The data set.]
    <<: &feature
      feature_id: [text, "VOCABULARY:CODE, with the window if there are several."]
      vocabulary: [text, The code's vocabulary.]
      code: [text, The code.]
      time_window: [text, The look-back window. Empty for records.]
      code_name: [text, The code's description.]
      concept_id: [integer, "Its concept, or 0."]
      code_level: [integer, "Its depth in the hierarchy, from 1 for a chapter. For ATC, the ATC level."]
    persons: [count, Persons with the code.]

selections:
  description: Each selector's fit to the training rows.
  key: [dataset, selection]
  columns:
    dataset: [text, The data set.]
    selection: [text, The selection's name in the study file.]
    selector: [text, The method.]
    origin: [text, The distribution that provides it.]
    with_ancestors: [flag, "Whether a code stands for all those under it, too."]
    status: [text, "ok, not estimable or failed."]
    notes: [remark, "Why it is not ok, or what the method remarked."]
    n_groups: [integer, Groups listed.]
    n_codes: [integer, The training rows' codes that they cover.]
    mean_depth: [number, "The chosen codes' mean depth in the hierarchy, from 0 for a chapter."]
    keeps_every_code: [flag, If so its codes are not listed.]

methods:
  description: The selectors, aggregators and models that the study names.
  key: [kind, name]
  columns:
    kind: [text, "selector, aggregator or model."]
    name: [text, Its name in the study file.]
    method: [text, The installed method.]
    origin: [text, The distribution that provides it.]
    description: [text, What the method says of itself.]
    parameters: [text, "Its defaults and the study's settings, as JSON."]

selected_groups:
  description: Each group as an expression, with a row for each item. The group is the codes under any included item and under no excluded one.
  key: [dataset, selection, group_id, feature_id]
  columns:
    dataset: [text, The data set.]
    selection: [text, The selection.]
    group_id: [integer, "From 1, in the selector's order."]
    group_name: [text, "The selector's name for it, or one made of its items' names."]
    direction: [integer, "1 if it raises the risk, -1 if it lowers it. Empty if the selector does not say."]
    stability: [number, The share of replicates that chose it.]
    points: [integer, "What it adds to a score, if the selector makes one."]
    group_persons: [count, Training persons with any of its codes.]
    <<: *feature
    with_descendants: [flag, "Whether the item stands for every code under it, too."]
    is_excluded: [flag, Whether the item is taken out of the group.]
    standard_concepts: [text, "The standard concepts that the code maps to here, separated by spaces."]
    ancestors: [text, "The codes above it, separated by spaces."]
    code_persons: [count, Training persons with this item. Empty for a given item that too few have.]
    duplicate_of: [text, "If set, the code equals this one on the training rows and models use that one."]

selection_frequency:
  description: The common codes that at least a tenth of the replicates chose.
  key: [dataset, selection, feature_id]
  columns:
    dataset: [text, The data set.]
    selection: [text, The selection.]
    <<: *feature
    frequency: [number, The share of replicates.]

coselection:
  description: The pairs of common codes that at least a tenth of the replicates chose together; the 50,000 most frequent.
  key: [dataset, selection, feature_a, feature_b]
  columns:
    dataset: [text, The data set.]
    selection: [text, The selection.]
    feature_a: [text, A feature_id of selection_frequency.]
    feature_b: [text, Another.]
    frequency: [number, The share of replicates.]

relative_risk:
  description: Whether each group is confirmed, and its risk ratio on the validation persons, from blurred counts.
  key: [dataset, selection, group_id]
  columns:
    dataset: [text, The data set.]
    selection: [text, "The selection, or (covariates)."]
    group_id: [integer, As in selected_groups.]
    group_name: [text, The group or the covariate.]
    exposed_cases: [count, "Cases whose group sum is above the median, as the blurred table has them."]
    exposed_non_cases: [count, "Other persons whose group sum is above the median, likewise."]
    relative_risk: [derived, The Mantel-Haenszel risk ratio over bands of age. Empty if too few persons are exposed.]
    relative_risk_lower: [derived, "Its 95% interval, which allows for the blurring."]
    relative_risk_upper: [derived, "Its 95% interval, which allows for the blurring."]
    log_standard_error: [derived, The standard error of its logarithm.]
    p_value: [derived, "The test of a ratio of 1, not adjusted for the number of groups."]
    confirmed: [integer, "1 if the group is confirmed to raise the risk, -1 to lower it, else 0. The chance of any false
      confirmation in one selection is 5%. The report names those of the primary selection only."]
    effective_exposed: [derived, "The blurred table, for pooling: its exposed persons."]
    effective_unexposed: [derived, Its other persons.]
    mean_risk: [derived, Its share of cases.]
    excess_cases: [derived, "Its exposed cases, less those expected without an association."]

performance:
  description: How well each analysis predicts on the validation rows.
  key: [dataset, analysis]
  columns: &performance
    dataset: [text, The data set.]
    analysis: [text, "Its selection, aggregator and model, joined by +."]
    selection: [text, Empty for a model of the covariates alone.]
    aggregator: [text, Empty without a selection or a model.]
    model: [text, Empty for a selector's own prediction.]
    status: [text, "ok, withheld (too few persons to share), not estimable or failed."]
    notes: [remark, "Why it is not ok, or what the model remarked."]
    n_features: [integer, "The model's inputs, without the covariates."]
    auroc: [derived, The area under the ROC curve.]
    auroc_lower: [derived, "DeLong's 95% interval, clustered by person."]
    auroc_upper: [derived, "DeLong's 95% interval, clustered by person."]
    auroc_standard_error: [derived, Its standard error.]
    auprc: [derived, The area under the precision-recall curve.]
    auprc_lower: [derived, Boyd's 95% interval.]
    auprc_upper: [derived, Boyd's 95% interval.]
    auprc_standard_error: [derived, Its standard error.]
    calibration_intercept: [derived, Calibration in the large. Above 0 the risks are too low.]
    calibration_intercept_lower: [derived, Its 95% interval.]
    calibration_intercept_upper: [derived, Its 95% interval.]
    calibration_intercept_standard_error: [derived, Its standard error.]
    calibration_slope: [derived, Below 1 the risks are too extreme.]
    calibration_slope_lower: [derived, Its 95% interval.]
    calibration_slope_upper: [derived, Its 95% interval.]
    calibration_slope_standard_error: [derived, Its standard error.]
    brier: [derived, The mean squared error of the risks.]

classification:
  description: Yes-or-no predictions on the validation rows.
  key: [dataset, analysis]
  columns:
    dataset: [text, The data set.]
    analysis: [text, The analysis.]
    threshold: [number, The risk with the best F1 on the training rows.]
    accuracy: [derived, "The share of rows classified rightly, from rounded counts."]
    f1: [derived, The harmonic mean of precision and recall.]

risk_strata:
  description: The validation rows in bands of falling risk, from which every curve is drawn. Running sums of the counts are rounded. Under censoring the counts are weighted.
  key: [dataset, analysis, stratum]
  columns: &strata
    dataset: [text, The data set.]
    analysis: [text, The analysis.]
    stratum: [integer, From 1 for the highest risks.]
    threshold: [derived, The risk that divides this band from the next; 0 for the last.]
    mean_risk: [derived, The band's mean predicted risk.]
    cases: [derived_count, Rows with the outcome.]
    non_cases: [derived_count, Rows without it.]
    net_benefit: [derived, Of treating this band and those above it.]

subgroup_performance:
  description: How well each analysis predicts within subgroups of the validation rows.
  key: [dataset, analysis, subgroup, category]
  columns:
    dataset: [text, The data set.]
    analysis: [text, The analysis.]
    subgroup: [text, "sex, age or race."]
    category: [text, One of its values.]
    persons: [count, Validation persons in it whose outcome is known.]
    cases: [count, Those with the outcome.]
    mean_risk: [derived, Their mean predicted risk.]
    auroc: [derived, As in performance.]
    auroc_lower: [derived, Its 95% interval.]
    auroc_upper: [derived, Its 95% interval.]
    auroc_standard_error: [derived, Its standard error.]
    calibration_intercept: [derived, As in performance.]
    calibration_intercept_lower: [derived, Its 95% interval.]
    calibration_intercept_upper: [derived, Its 95% interval.]
    calibration_intercept_standard_error: [derived, Its standard error.]
    calibration_slope: [derived, As in performance.]
    calibration_slope_lower: [derived, Its 95% interval.]
    calibration_slope_upper: [derived, Its 95% interval.]
    calibration_slope_standard_error: [derived, Its standard error.]

cumulative_incidence:
  description: How the risk builds up over the risk window, where follow-up is censored.
  key: [dataset, kind, source, curve, point]
  columns:
    dataset: [text, The data set.]
    kind: [text, "overall for the whole cohort; risk or group for validation persons."]
    source: [text, "The analysis whose risks divide the persons, the selection of a confirmed group, or (cohort)."]
    curve: [text, "A band of predicted risk, or a group_id."]
    point: [integer, From 1.]
    risk_day: [derived_integer, "The day by which the risk was reached, to a fortieth of the window."]
    risk: [derived, The cumulative incidence.]

comparisons:
  description: Paired tests between analyses.
  key: [dataset, measure, analysis_a, analysis_b]
  columns:
    dataset: [text, The data set.]
    measure: [text, "auroc (DeLong), accuracy (McNemar), or cv_auroc and cv_auprc (corrected t test)."]
    analysis_a: [text, An analysis.]
    analysis_b: [text, Another.]
    <<: &test
      difference: [derived, The first one's value less the second's.]
      standard_error: [derived, Of the difference.]
      p_value: [derived, "Two-sided, not adjusted for the number of tests."]

cross_validation:
  description: Repeated cross-validation over all persons, with everything refitted in each fold.
  key: [dataset, analysis, measure]
  columns:
    dataset: [text, The data set.]
    analysis: [text, The analysis.]
    measure: [text, auroc or auprc.]
    n_folds: [integer, The folds that gave a value.]
    mean: [derived, The mean over those folds.]
    mean_lower: [derived, Nadeau and Bengio's 95% interval.]
    mean_upper: [derived, Nadeau and Bengio's 95% interval.]
    mean_standard_error: [derived, Its standard error.]

coefficients:
  description: Every shared linear model in full. Features without an effect are left out.
  key: [dataset, analysis, term_id]
  columns:
    dataset: [text, The data set.]
    analysis: [text, The analysis.]
    term_id: [integer, 0 for the intercept.]
    kind: [text, "intercept, feature or covariate."]
    term: [text, Its name.]
    feature_id: [text, Set where the feature is one code.]
    coefficient: [derived, In log-odds.]

shap:
  description: What each feature adds to the log-odds, over up to 5,000 validation rows.
  key: [dataset, analysis, term_id]
  columns:
    dataset: [text, The data set.]
    analysis: [text, The analysis.]
    term_id: [integer, From 1.]
    term: [text, The feature's or covariate's name.]
    feature_id: [text, Set where the feature is one code.]
    mean_absolute: [derived, The mean absolute SHAP value.]
    mean_present: [derived, "The mean where the feature is present, or the covariate above its median."]
    sd_present: [derived, The standard deviation there.]
    mean_absent: [derived, The mean in the other rows.]
    sd_absent: [derived, The standard deviation there.]

reconstruction:
  description: How well a network rebuilds every column of the validation rows from the selected ones.
  key: [dataset, selection]
  columns:
    dataset: [text, The data set.]
    selection: [text, The selection.]
    status: [text, "ok, not estimable or failed."]
    notes: [remark, Why it is not ok.]
    n_columns: [integer, The columns rebuilt.]
    cross_entropy: [derived, "Nats per row, summed over the columns."]
    baseline_cross_entropy: [derived, The same from each column's prevalence alone.]
    error_rate: [derived, "1 less the accuracy: the mean over columns of the share of rows that are wrong."]
    baseline_error_rate: [derived, The same from each column's commonest value.]
    p_value: [derived, The paired t test of those two over the columns.]

reconstruction_histogram:
  description: The columns by how accurately they are rebuilt.
  key: [dataset, selection, bin]
  columns:
    dataset: [text, The data set.]
    selection: [text, "The selection, or (baseline) for each column's commonest value."]
    bin: [integer, From 1 for the least accurate.]
    accuracy_from: [number, The bin's lower edge.]
    accuracy_to: [number, Its upper edge.]
    n_columns: [integer, Columns in it.]

selection_comparisons:
  description: Welch's t tests between the features of two selections or analyses.
  key: [dataset, measure, name_a, name_b]
  columns:
    dataset: [text, The data set.]
    measure: [text, "depth (of two selections' codes) or shap (mean absolute values of two analyses)."]
    name_a: [text, A selection or an analysis.]
    name_b: [text, Another.]
    <<: *test

external_validation:
  description: How well other sites' saved models predict, unchanged, on every row with a known outcome.
  key: [dataset, analysis]
  columns:
    <<: *performance
    analysis: [text, "The saved model: its site, data set and analysis, joined by dots."]
    fitted_at: [text, The site that fitted it.]
    n_codes: [integer, The codes that it uses.]
    n_missing_codes: [integer, Those that fewer persons here have than the minimum cell count.]
    n_empty_features: [integer, Its features whose codes are all missing.]
    share_expressed: [number, "The share of the model whose codes are not missing, weighted by its coefficients."]
    share_direct: [number, The same without translation from other vocabularies.]

external_strata:
  description: The rows of external_validation in bands of falling risk.
  key: [dataset, analysis, stratum]
  columns: *strata

missing_features:
  description: The codes that a saved model uses and that fewer persons here have than the minimum cell count.
  key: [dataset, analysis, feature_id]
  columns:
    dataset: [text, The data set.]
    analysis: [text, The saved model.]
    <<: *feature
    with_descendants: [flag, "Whether it stands for every code under it, too."]

timings:
  description: How long each fit took. It is the only table that differs between two runs on the same data.
  key: [dataset, kind, name]
  columns:
    dataset: [text, The data set.]
    kind: [text, "selection, analysis, or an evaluation such as reconstruction."]
    name: [text, Its name.]
    seconds: [number, On the clock. A resumed fit counts only its last part.]

network_baseline:
  description: In a network's later rounds, the other sites' models as refitted here. The cases behind it are blurred.
  key: [dataset, kind, term]
  columns:
    dataset: [text, The data set.]
    kind: [text, "intercept, covariate, or slope for the other sites' log-odds."]
    term: [text, Its name.]
    coefficient: [derived, In log-odds.]

network_update:
  description: In a network's later rounds, what the 3,000 commonest codes and branches add to network_baseline. The cases behind it are blurred.
  key: [dataset, feature_id, with_descendants]
  columns:
    dataset: [text, The data set.]
    <<: *feature
    with_descendants: [flag, "Whether it stands for every code under it, too."]
    block: [text, The kind of record that it comes from.]
    standard_concepts: [text, "The standard concepts that the code maps to here, separated by spaces."]
    ancestors: [text, "The codes above it, separated by spaces."]
    code_persons: [count, Training persons who have it.]
    effect: [derived, In log-odds.]
