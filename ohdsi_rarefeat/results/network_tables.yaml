# The data model of a merge, in the form of results/tables.yaml.

sites:
  description: Each site that sent results, failed ones included.
  key: [database_id]
  columns:
    database_id: [text, The site.]
    format_version: [integer, The version of the merge's data model.]
    cdm_source_name: [text, What its database calls itself.]
    status: [text, "complete, or failed if no data set could be built."]
    reason: [text, Why it failed.]
    persons: [count, "The cohort's size, as the site shared it."]
    min_cell_count: [integer, The threshold that it applied.]
    package_version: [text, Its version of ohdsi_rarefeat.]
    vocabulary_version: [text, Its vocabulary release.]
    design_hash: [text, The same for every site.]
    is_simulated: [flag, Whether rarefeat simulate made the database.]

missing_results:
  description: The selections, analyses and saved models for which a site has no result.
  key: [database_id, dataset, kind, name]
  columns:
    database_id: [text, The site.]
    dataset: [text, The data set.]
    kind: [text, "selection, analysis or saved model."]
    name: [text, Its name.]
    status: [text, "withheld, not estimable or failed."]
    notes: [text, Why.]

site_performance:
  description: The sites' estimates behind pooled_performance.
  key: [dataset, validation, analysis, measure, database_id]
  columns:
    <<: &performance
      dataset: [text, The data set.]
      validation: [text, "internal for each site's own fit on its held-out rows, network for the network score on the same
        rows, left_out for the score of the other sites on those rows, and external for a saved model."]
      analysis: [text, The analysis or the saved model.]
      measure: [text, "auroc, auprc, calibration_intercept or calibration_slope."]
    <<: &site
      database_id: [text, The site.]
      estimate: [number, Empty if the site has none.]
      lower: [number, Its 95% interval.]
      upper: [number, Its 95% interval.]
      weight: [number, Its share of the pooled estimate. Empty if it was left out.]

pooled_performance:
  description: Performance pooled by random effects. AUROC and AUPRC are pooled as logits.
  key: [dataset, validation, analysis, measure]
  columns:
    <<: *performance
    <<: &pooled
      n_sites: [integer, The sites that were pooled.]
      n_left_out: [integer, The sites that have a row for it but no usable estimate.]
      estimate: [number, The mean over sites by REML.]
      lower: [number, "Its 95% Hartung-Knapp interval, never narrower than the usual one."]
      upper: [number, "Its 95% Hartung-Knapp interval, never narrower than the usual one."]
      prediction_lower: [number, The 95% prediction interval for a new site. It needs three sites.]
      prediction_upper: [number, The 95% prediction interval for a new site. It needs three sites.]
      tau_squared: [number, "The variance between sites, on the scale of pooling."]
      i_squared: [number, "The share of the spread, from 0 to 1, that is not sampling error."]
      q: [number, Cochran's statistic.]
      q_p_value: [number, Its test of no heterogeneity.]

pooled_comparisons:
  description: How far the network score's AUROC lies above that of each other analysis, on the same held-out rows.
  key: [dataset, analysis]
  columns:
    dataset: [text, The data set.]
    analysis: [text, The analysis that it is compared with.]
    <<: *pooled

site_relative_risk:
  description: The sites' estimates behind pooled_relative_risk.
  key: [dataset, selection, group_id, database_id]
  columns:
    <<: &group
      dataset: [text, The data set.]
      selection: [text, "The selection, or (covariates)."]
      group_id: [integer, From 1 within this table's selection.]
      group_name: [text, The group or the covariate.]
    <<: *site
    confirmed: [integer, "The site's own verdict, as in its table relative_risk."]

pooled_relative_risk:
  description: Risk ratios pooled as logarithms, for covariates, given groups and groups that two sites found alike.
  key: [dataset, selection, group_id]
  columns:
    <<: *group
    <<: *pooled
    p_value: [number, "The test of no association at any of these sites, not adjusted for the number of groups."]
    confirmed: [integer, "1 if the group is confirmed to raise the risk, -1 to lower it, else 0. The chance of any false
      confirmation in one selection is 5%. The report names those of the primary selection only."]

model_coverage:
  description: How many of each saved model's codes a site lacks.
  key: [dataset, analysis, database_id]
  columns:
    dataset: [text, The data set.]
    analysis: [text, The saved model.]
    database_id: [text, The site.]
    n_codes: [integer, The codes that the model uses.]
    n_missing_codes: [integer, Those that too few persons at the site have.]
    n_empty_features: [integer, The model's features whose codes are all missing.]
    share_expressed: [number, "The share of the model whose codes are not missing, weighted by its coefficients."]
    share_direct: [number, The same without translation from other vocabularies.]

agreement:
  description: How far two sites selected the same codes.
  key: [dataset, selection, site_a, site_b]
  columns:
    dataset: [text, The data set.]
    selection: [text, The selection.]
    site_a: [text, A site.]
    site_b: [text, Another.]
    n_codes_a: [integer, "Of the codes and branches that any site names, those that the first one's groups hold."]
    n_codes_b: [integer, Those that the second one's hold.]
    n_shared: [integer, Those that both hold.]
    jaccard: [number, The shared codes as a share of those that either selected.]

code_frequency:
  description: Every code and branch that any site names in a group or gives a selection frequency.
  key: [dataset, selection, feature_id, with_descendants]
  columns:
    dataset: [text, The data set.]
    selection: [text, The selection.]
    <<: &code
      feature_id: [text, As in the sites' results.]
      vocabulary: [text, The code's vocabulary.]
      code: [text, The code.]
      code_name: [text, Its description at the site with the most weight that has it.]
      frequency: [number, "The sites' selection frequencies, averaged by their training cases."]
      n_sites: [integer, The sites that have a group which holds it.]
      n_voting: [integer, The sites at which its frequency is above 0.]
      with_descendants: [flag, "Whether it stands for every code under it, too."]

consensus_groups:
  description: Each consensus group as an expression, with a row for each item.
  key: [dataset, selection, group_id, feature_id]
  columns:
    dataset: [text, The data set.]
    selection: [text, The selection.]
    with_ancestors: [flag, "Whether a code stands for all those under it, too."]
    group_id: [integer, From 1 for the most stable.]
    group_name: [text, Made of its items' names.]
    direction: [integer, "1 if the sites' selectors say that it raises the risk, -1 if it lowers it. It is no finding."]
    stability: [number, The mean frequency of its included items.]
    <<: *code
    is_excluded: [flag, Whether the item is taken out of the group.]
    n_confirmed: [integer, The sites that confirmed the group which holds it there.]

score_groups:
  description: The network score's groups, with a row for each line. A person gets a group's points once.
  key: [dataset, score, group_id, line]
  columns:
    dataset: [text, The data set.]
    score: [text, "newest for models/network.json, validated for the score that these results measure."]
    group_id: [integer, From 1 for the most points. That of the validated score is the same in pooled_relative_risk.]
    group_name: [text, Made of its lines' names.]
    points: [integer, What it adds to the score.]
    n_sites: [integer, "Of the newest score: the sites whose own model moves the risk the same way for any of its codes."]
    line: [integer, From 1 for the commonest.]
    feature_id: [text, As in the sites' results.]
    vocabulary: [text, The code's vocabulary.]
    code: [text, The code.]
    time_window: [text, The look-back window.]
    code_name: [text, The code's description.]
    concept_id: [integer, "Its concept, or 0."]
    code_level: [integer, Its depth in the hierarchy.]
    with_descendants: [flag, "Whether it stands for every code under it, too."]
    is_excluded: [flag, Whether it is taken out of the group.]

score_sites:
  description: Each site's part in the newest network score.
  key: [database_id]
  columns:
    database_id: [text, The site.]
    last_round: [integer, The round of its contribution. An earlier one if it has dropped out; empty if it has none.]
    weight: [number, Its share of the training cases.]
    has_model: [flag, Whether its own model is part of the score.]
    has_update: [flag, Whether its update is.]
    intercept_shift: [number, "What its own intercept adds to the validated score's log-odds."]
